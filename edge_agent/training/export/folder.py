"""Writes a model folder whole or not at all."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_agent.core.errors import UserError
from edge_agent.core.manifest import AHEAD_FILE, MANIFEST_FILE, MODEL_FILE, NewerFormat, read_manifest

REPORT_FILE = "report.html"
OWN_FILES = (MANIFEST_FILE, MODEL_FILE, AHEAD_FILE, REPORT_FILE)


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `out` on success. Files of the user's in a former model's folder stay."""
    out = out.resolve()
    try:
        if out.exists() and (out.is_file() or any(out.iterdir())) and not _holds_model(out):
            raise UserError(out, "it exists and is not a model folder", "Give a new folder to --out")
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}-", dir=out.parent))
    except OSError as error:
        raise UserError(out, f"it cannot be written ({error.strerror})", "Give another folder to --out") from None
    new, former = scratch / "new", scratch / "former"
    try:
        new.mkdir()
        yield new
        if out.exists():
            shutil.copytree(out, new, symlinks=True, ignore=_own_files(out), dirs_exist_ok=True)
            out.rename(former)
        new.rename(out)
    except OSError as error:
        cause = f"it cannot be written ({error.strerror or error})"
        raise UserError(out, cause, "Check its permissions and the free space") from None
    finally:
        if former.exists() and not out.exists():
            former.rename(out)
        shutil.rmtree(scratch)


def _holds_model(folder: Path) -> bool:
    """Other programs have a manifest.json too. A damaged model may be replaced, but not one of a newer format."""
    try:
        read_manifest(folder)
    except NewerFormat:
        raise
    except UserError:
        return (folder / MANIFEST_FILE).exists() and (folder / MODEL_FILE).exists()
    return True


def _own_files(top: Path) -> Callable[[str, list[str]], tuple[str, ...]]:
    return lambda folder, names: OWN_FILES if Path(folder) == top else ()
