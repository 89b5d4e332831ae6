"""A config without its gateway's name, for a roll-out. Comments and layout stay as they were written."""

import json
import re
import tomllib
from typing import Any

from edge_agent.config.values import check_name
from edge_agent.core.errors import UserError

BLANK = "#name#"  # no valid name, so a template cannot run until it is filled in


def without_name(text: str) -> str:
    """The name also leaves the broker login and `state_dir`. A client id gets it, since two alike evict each other."""
    document = tomllib.loads(text)
    name = re.compile(rf"(?<![^\W_]){re.escape(document['gateway']['name'])}(?![^\W_])")
    for table, key in (("gateway", "name"), ("gateway", "state_dir"), ("mqtt", "username"), ("mqtt", "client_id")):
        if (value := document.get(table, {}).get(key)) is not None:
            blanked = name.sub(BLANK, value)
            text = _set(text, table, key, f"{value}-{BLANK}" if key == "client_id" and blanked == value else blanked)
    return text


def with_name(text: str, name: str) -> str:
    try:
        check_name(name, "it")
    except ValueError as error:
        cause, _, cure = str(error).rpartition(". ")
        raise UserError("--name", cause, cure) from None
    return text.replace(BLANK, _quoted(name)[1:-1])


def _set(text: str, table: str, key: str, value: str) -> str:
    """TOML can spell a key in many ways, so each string is tried until the file means what it should."""
    wanted: dict[str, Any] = tomllib.loads(text)
    if wanted[table][key] == value:
        return text
    wanted[table][key] = value
    strings = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"(?:[^"\\\n]|\\.)*"|'[^'\n]*\''''
    for match in re.finditer(rf"""{key}["']?\s*=\s*({strings})""", text):
        changed = text[: match.start(1)] + _quoted(value) + text[match.end(1) :]
        if tomllib.loads(changed) == wanted:
            return changed
    raise UserError(f"[{table}], {key}", "it is written in a way that cannot be edited", f'Write it as {key} = "..."')


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
