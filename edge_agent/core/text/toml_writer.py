"""Writing the tables of a config."""

import json


def table(header: str, **keys: object) -> str:
    """One TOML table. JSON spells strings, numbers and arrays the way TOML does."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value is not None)
    return f"{header}\n{''.join(lines)}"
