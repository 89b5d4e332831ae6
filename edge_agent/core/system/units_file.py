"""The units of an exported CSV file's columns, in a small file beside it. Its header stays as programs know it."""

from pathlib import Path

import msgspec

from edge_agent.core.system.files import replacing


class _Units(msgspec.Struct):
    version: int = 1
    units: dict[str, str] = {}  # by column


def units_file(table: Path) -> Path:
    return table.with_name(f"{table.name}.units.json")


def write_units(table: Path, units: dict[str, str]) -> None:
    if not units:
        units_file(table).unlink(missing_ok=True)
        return
    with replacing(units_file(table)) as stream:
        stream.write(msgspec.json.format(msgspec.json.encode(_Units(units=units))) + b"\n")


def read_units(table: Path) -> dict[str, str]:
    """None at all if the file is missing or is not one of these."""
    try:
        return msgspec.json.decode(units_file(table).read_bytes(), type=_Units).units
    except OSError, msgspec.MsgspecError, UnicodeError:
        return {}
