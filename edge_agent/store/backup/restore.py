"""Puts a backup's files where its config expects them. Nothing is touched until all of it has been unpacked."""

import contextlib
import filecmp
import itertools
import os
import shutil
import tomllib
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import msgspec

from edge_agent.config.toml_file import LARGEST_FILE
from edge_agent.core.errors import UserError
from edge_agent.store.backup.config_template import with_name
from edge_agent.store.backup.create import CONFIG, FORMAT, MANIFEST, STATE, BackupManifest, BackupPart, is_own, parts_of
from edge_agent.store.folder import lock
from edge_agent.store.formats.database import FILE, SIDE_FILES
from edge_agent.store.formats.journal import journal_files

KEPT = "before-restore"
_NOT_A_BACKUP = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
)


@dataclass
class Restored:
    config: Path
    written: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # the former files, under their new names
    missing: list[Path] = field(default_factory=list)  # secrets that are neither in the backup nor here


def restore(backup: Path, config: Path | None, force: bool, name: str | None = None) -> Restored:
    try:
        with zipfile.ZipFile(backup) as archive, contextlib.ExitStack() as cleanup:
            manifest = msgspec.json.decode(_small(archive, MANIFEST), type=BackupManifest)
            if manifest.format > FORMAT:
                cause = f"it has format {manifest.format}, and this edge-agent reads format {FORMAT}"
                raise UserError(backup, cause, "Upgrade edge-agent")
            former = Path(manifest.config)
            config = config or former
            if config.is_dir() or not (config.suffix or config.name == former.name or config.exists()):
                config /= former.name
            if manifest.template != (name is not None):
                raise _wrong_kind(backup, manifest)
            text = _small(archive, CONFIG).decode("utf-8-sig")
            text = text if name is None else with_name(text, name)
            parts = parts_of(tomllib.loads(text), config)
            members = {_target(member, parts): member for member in archive.infolist() if member.filename != MANIFEST}
            if not manifest.template and STATE in parts and parts[STATE].path.is_dir():
                cleanup.callback(os.close, lock(parts[STATE].path, 0))
            staged = {path: _unpack(archive, member, path, cleanup) for path, member in members.items()}
            if manifest.template:
                _rewrite(staged[parts[CONFIG].path], text)
            restored = _put_in_place(staged, Restored(config), force)
    except (*_NOT_A_BACKUP, msgspec.DecodeError) as error:
        cure = "Give a complete file made by `edge-agent backup`"
        raise UserError(backup, f"it is damaged, or is not a backup ({error})", cure) from None
    except OSError as error:
        cure = "Check the path, its permissions and the free space"
        raise UserError(error.filename or backup, error.strerror or str(error), cure) from None
    own = [part for key, part in parts.items() if is_own(key, part)]
    restored.missing = [part.path for part in own if not part.path.exists()]
    return restored


def _wrong_kind(backup: Path, manifest: BackupManifest) -> UserError:
    if manifest.template:
        return UserError(backup, "it is a template, which has no gateway name", "Give one with --name")
    cause = "it is one gateway's backup, with its name and history"
    return UserError(backup, cause, "Leave out --name, or make a template with `edge-agent backup --template`")


def _rewrite(path: Path, text: str) -> None:
    with path.open("wb") as stream:
        stream.write(text.encode())
        stream.flush()
        os.fsync(stream.fileno())


def _small(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as stream:
        return stream.read(LARGEST_FILE)


def _target(member: zipfile.ZipInfo, parts: dict[str, BackupPart]) -> Path:
    part, *rest = PurePosixPath(member.filename).parts
    if part not in parts or ".." in rest or member.is_dir():
        raise ValueError(f"{member.filename!r} does not belong in one")
    return parts[part].path.joinpath(*rest)


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path, cleanup: contextlib.ExitStack) -> Path:
    """Beside its target, and owned like its folder, so that the service's user can read what root restores."""
    missing = list(itertools.takewhile(lambda folder: not folder.exists(), path.parents))
    home = path.parents[len(missing)]
    if shutil.disk_usage(home).free < member.file_size:
        raise UserError(home, f"there is no room for {member.file_size / 1e6:.0f} MB", "Free some space")
    for folder in reversed(missing):
        folder.mkdir()
        cleanup.callback(_remove_if_empty, folder)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    cleanup.callback(partial.unlink, missing_ok=True)
    partial.touch(0o600, exist_ok=False)
    with archive.open(member) as source, partial.open("wb") as copy:
        shutil.copyfileobj(source, copy)
        copy.flush()
        os.fsync(copy.fileno())
    partial.chmod(member.external_attr >> 16 & 0o664 | 0o600)
    if os.geteuid() == 0:
        for made in (*missing, partial):
            owner = (path if made == partial and path.exists() else home).stat()
            os.chown(made, owner.st_uid, owner.st_gid)
    return partial


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _put_in_place(staged: dict[Path, Path], restored: Restored, force: bool) -> Restored:
    changed = [path for path, new in staged.items() if not path.exists() or not filecmp.cmp(path, new, shallow=False)]
    # An old log beside a restored database would corrupt it, and an old journal would overrule it.
    sides = [Path(f"{path}{end}") for path in staged if path.name == FILE for end in SIDE_FILES]
    sides += [side for path in staged if path.name == FILE for side in journal_files(path.parent) if side not in staged]
    in_the_way = [path for path in changed + sides if path.exists()]
    if in_the_way and not force:
        cure = (
            "Add --force to replace it and keep the old one under another name, or choose another place with --config"
        )
        raise UserError(in_the_way[0], "it exists and differs from the backup", cure)
    prefixes = (f"{KEPT}-{number}." for number in itertools.count(1))
    prefix = next(one for one in prefixes if not any(path.with_name(one + path.name).exists() for path in in_the_way))
    restored.kept = [path.rename(path.with_name(prefix + path.name)) for path in in_the_way]
    restored.written = [staged[path].rename(path) for path in changed]
    return restored
