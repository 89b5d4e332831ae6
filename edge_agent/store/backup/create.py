"""One zip file with a gateway's config and everything that the config names."""

import contextlib
import errno
import os
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from edge_agent.config.settings import Config
from edge_agent.config.toml_file import read_toml
from edge_agent.core.errors import UserError
from edge_agent.core.system.files import replacing
from edge_agent.store.backup.config_template import without_name
from edge_agent.store.folder import request_flush
from edge_agent.store.formats.database import ALL_FILES, FILE, Database, is_full
from edge_agent.store.formats.journal import journal_files
from edge_agent.store.reading.history import HistoryReader

FORMAT = 1
MANIFEST, CONFIG, STATE = "backup.json", "config.toml", "state"


class BackupManifest(msgspec.Struct):
    format: int
    config: str = ""  # where the config file was
    template: bool = False  # for other gateways: no name, state or secrets


class BackupPart(NamedTuple):
    path: Path
    secret: bool = False


def parts_of(document: dict[str, Any], file: Path) -> dict[str, BackupPart]:
    """Each file or folder that a config names, by its name in a backup. Relative paths move with `file`."""
    named = {STATE: (document["gateway"].get("state_dir", "state"), False)}
    for number, model in enumerate(document.get("model", ()), 1):
        named[f"model-{number}"] = model["path"], False
    for number, device in enumerate(document.get("device", ()), 1):
        if device.get("profile", "").endswith(".toml"):
            named[f"profile-{number}"] = device["profile"], False
    for table, content in document.items():
        for number, keys in enumerate(content if isinstance(content, list) else [content], 1):
            for key in (key for key in keys if key.endswith("_file")):
                # A certificate with no key_file holds its key too.
                public = key == "ca_file" or (key.endswith("cert_file") and key.replace("cert", "key") in keys)
                named[key if table in ("mqtt", "web") else f"{table}-{number}-{key}"] = keys[key], not public
    parts: dict[Path, tuple[str, BackupPart]] = {}
    for name, (text, secret) in {CONFIG: (file.name, False), **named}.items():
        path = Path(os.path.abspath(file.parent / text))  # noqa: PTH100
        parts.setdefault(path, (name, BackupPart(path, secret)))
    return dict(parts.values())


def refuse_to_overwrite(config: Config, out: Path) -> None:
    needed = [part.path for part in parts_of(read_toml(config.file), config.file).values()]
    needed += [config.gateway.state_dir / name for name in ALL_FILES]
    needed += journal_files(config.gateway.state_dir)
    needed += config.gateway.state_dir.glob("*.json")
    if out.resolve() in {path.resolve() for path in needed}:
        raise UserError(out, "the gateway needs this file", "Give --out another name")


def back_up(config: Config, out: Path, with_secrets: bool) -> tuple[int, list[Path]]:
    """Safe while the daemon runs. Returns the number of files saved, and the secrets that were left out."""
    refuse_to_overwrite(config, out)
    parts = parts_of(read_toml(config.file), config.file)
    left_out = [] if with_secrets else [part.path for part in parts.values() if part.secret]
    skipped = {path.resolve() for path in (*left_out, out)}
    files = [(member, path) for name, part in parts.items() for member, path in _files(name, part.path)]
    request_flush(config.gateway.state_dir)
    with _archive(out, BackupManifest(FORMAT, str(parts[CONFIG].path))) as archive:
        for member, path in files:
            if path.resolve() not in skipped:
                archive.write(path, member)
        for path in journal_files(config.gateway.state_dir):  # before the database, which takes them over
            with contextlib.suppress(FileNotFoundError):
                archive.write(path, f"{STATE}/{path.name}")
        with HistoryReader(config.gateway.state_dir).database() as database:
            if database:
                # Beside the backup, as /tmp is often in memory.
                with tempfile.TemporaryDirectory(prefix=".", dir=out.absolute().parent) as scratch:
                    _copy(database, Path(scratch, FILE))
                    archive.write(Path(scratch, FILE), f"{STATE}/{FILE}", compresslevel=1)
        return len(archive.namelist()) - 1, left_out


def save_template(config: Config, out: Path) -> tuple[int, list[Path]]:
    """As `back_up`, for other gateways. A client certificate is this one's own, so it is left out like a secret."""
    refuse_to_overwrite(config, out)
    parts = parts_of(read_toml(config.file), config.file)
    left_out = [part.path for name, part in parts.items() if is_own(name, part)]
    shared = {name: part for name, part in parts.items() if name not in (CONFIG, STATE) and part.path not in left_out}
    skipped = {path.resolve() for path in (*left_out, out)}
    files = [(member, path) for name, part in shared.items() for member, path in _files(name, part.path)]
    text = without_name(config.file.read_bytes().decode("utf-8-sig"))
    with _archive(out, BackupManifest(FORMAT, str(parts[CONFIG].path), template=True)) as archive:
        member = zipfile.ZipInfo.from_file(config.file, CONFIG, strict_timestamps=False)
        archive.writestr(member, text, zipfile.ZIP_DEFLATED)
        for name, path in files:
            if path.resolve() not in skipped:
                archive.write(path, name)
        return len(archive.namelist()) - 1, left_out


def is_own(name: str, part: BackupPart) -> bool:
    """Whether each gateway needs one of its own."""
    return part.secret or name.endswith("cert_file")


@contextlib.contextmanager
def _archive(out: Path, manifest: BackupManifest) -> Iterator[zipfile.ZipFile]:
    with (
        replacing(out, 0o600) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        archive.writestr(MANIFEST, msgspec.json.encode(manifest))
        yield archive


def _copy(database: Database, path: Path) -> None:
    try:
        with contextlib.closing(sqlite3.connect(path)) as copy:
            database.sql.backup(copy)
    except sqlite3.Error as error:
        if is_full(error):  # the fault of the backup's disk, not of the history
            raise OSError(errno.ENOSPC, "there is no room for a copy of the history") from None
        raise


def _files(name: str, root: Path) -> Iterator[tuple[str, Path]]:
    try:
        if name == STATE:  # the outputs keep JSON files there; the database is copied apart
            paths = [path for path in root.iterdir() if path.suffix == ".json"] if root.exists() else []
        else:
            paths = [path for path in root.rglob("*") if path.is_file()] if root.is_dir() else [root]
        for path in sorted(paths):
            path.open("rb").close()
            yield str(name / path.relative_to(root)), path
    except OSError as error:
        cure = "Correct its path in the config, or run this as root"
        raise UserError(error.filename, f"cannot read it ({error.strerror})", cure) from None
