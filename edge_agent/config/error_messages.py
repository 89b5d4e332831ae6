"""A validation error, reworded for the person who wrote the file."""

import math
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from edge_agent.core.errors import UserError, suggest

Steps = list[str | int]

_TYPE_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text in quotes",
    "bool": "true or false",
    "array": "a list in [ ]",
    "object": "a table",
}


def explain(error: msgspec.ValidationError, document: dict[str, Any], root: type, file: Path) -> UserError:
    text, _, path = str(error).partition(" - at `$")
    steps = _locate(path, document, root, text)
    place = _place(document, steps, file)
    kind, value = _descend(document, root, steps)
    if match := re.fullmatch(r"Object contains unknown field `(.*)`", text, re.DOTALL):
        return UserError(place, f'unknown key "{match[1]}"', suggest(match[1], (f.encode_name for f in kind.fields)))
    if match := re.fullmatch(r"Object missing required field `(.*)`", text):
        return UserError(place, f'"{match[1]}" is missing', "Add it" if steps else f"Add a [{match[1]}] table")
    if text.startswith("Invalid enum value"):
        begun = [f'"{choice}"' for choice in kind.values if str(choice).lower().startswith(str(value).lower())]
        cure = f"Did you mean {' or '.join(begun)}?" if begun else suggest(str(value), map(str, kind.values))
        return UserError(place, f"{value!r} is not allowed", cure)
    if isinstance(value, dict) and isinstance(getattr(kind, "item_type", None), inspect.StructType):
        header = ".".join(step for step in steps if isinstance(step, str))
        return UserError(place, "there may be several of these", f"Write [[{header}]], with double brackets")
    if match := re.fullmatch(r"Expected `(\w+)[^`]*`(.*?)(, got .*)?", text):
        shown = "a table" if isinstance(value, dict) else repr(value)[:60]
        return UserError(place, f"{shown} does not fit", f"Write {_TYPE_WORDS.get(match[1], match[1])}{match[2]}")
    cause, _, cure = text.rpartition(". ")
    return UserError(place, cause or text, cure.rstrip(".") if cause else "Correct it")


def refuse_non_finite(document: dict[str, Any], file: Path) -> None:
    """TOML allows nan and inf, and a limit of nan would never alarm."""
    pending: list[tuple[Steps, Any]] = [([], document)]
    for steps, value in pending:
        if isinstance(value, float) and not math.isfinite(value):
            raise UserError(_place(document, steps, file), f"{value} is not a usable number", "Write a finite one")
        if isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [([*steps, key], child) for key, child in children if not isinstance(child, str | int)]


def _locate(path: str, document: dict[str, Any], root: type, text: str) -> Steps:
    """The steps of msgspec's path. It hides the keys of a free-form table, so those are tried in turn."""
    steps: Steps = []
    for key, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", path):
        if index == "...":
            kind, table = _descend(document, root, steps)
            steps.append(max(table, key=lambda name: _fails(kind.value_type, table[name], text)))
        else:
            steps.append(key or int(index))
    return steps


def _fails(kind: Any, value: object, text: str) -> bool:
    try:
        msgspec.convert(value, getattr(kind, "cls", str), dec_hook=lambda custom, raw: custom.parse(str(raw)))
    except msgspec.ValidationError as error:
        return str(error).startswith(text)
    return False


def _descend(document: dict[str, Any], root: type, steps: Steps) -> tuple[Any, Any]:
    """The declared type and the written value at the end of `steps`."""
    kind: Any = inspect.type_info(root)
    value: Any = document
    for step in steps:
        value = value[step]
        if isinstance(kind, inspect.StructType):
            kind = next(field.type for field in kind.fields if field.encode_name == step)
        elif isinstance(kind, inspect.TupleType):
            kind = kind.item_types[int(step)]
        else:
            kind = kind.value_type if isinstance(kind, inspect.DictType) else kind.item_type
        while isinstance(kind, inspect.UnionType | inspect.Metadata):
            kind = kind.types[0] if isinstance(kind, inspect.UnionType) else kind.type
    return kind, value


def _place(document: dict[str, Any], steps: Steps, file: Path) -> str:
    """Such as `agent.toml: device "head", signal "bearing", scale`."""
    parts: list[str] = []
    value: Any = document
    for step in steps:
        value = value[step]
        if isinstance(step, str):
            parts.append(f"[{step}]" if not parts and isinstance(value, dict) else step)
        elif isinstance(value, dict):
            name = value.get("name", value.get("path"))
            parts[-1] += f' "{name}"' if isinstance(name, str) and name.isprintable() else f" number {step + 1}"
    return f"{file}: {', '.join(parts)}" if parts else str(file)
