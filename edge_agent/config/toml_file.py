"""Reading a TOML file."""

import re
import tomllib
from pathlib import Path
from typing import Any

from edge_agent.core.errors import UserError

LARGEST_FILE = 8_000_000
# The parser's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


def read_toml(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise UserError(file, f"the file is over {LARGEST_FILE // 10**6} MB", "Check that it is the right file")
        text = data.decode("utf-8-sig")
        if deep := _DEEP_KEY.search(text):
            line = text.count("\n", 0, deep.start()) + 1
            raise UserError(f"{file}: line {line}", "a key has over 32 parts", "Check that it is the right file")
        return tomllib.loads(text)
    except OSError as error:
        raise UserError(file, f"cannot read it ({error.strerror})", "Check the path and its permissions") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{file}: line {line}", "the text is not UTF-8", "Save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        cure = (
            'Text goes in straight quotes ("1s"), decimals take a point (0.1), and a key appears once in a table. '
            "If the line was pasted, retype it: it may hold a no-break space"
        )
        raise UserError(file, f"not valid TOML: {error}", cure) from None
    except (ValueError, RecursionError) as error:  # a number or a nesting beyond all reason, or a NUL in the path
        raise UserError(file, f"cannot read it ({error})", "Check that it is the right file") from None
