"""Files that are written for people."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from edge_agent.core.errors import UserError

_FORMULA_START = re.compile(r"""^(?=[\t\r])|(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@])""")


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A stream that takes the place of `path` only if the block succeeds. "-" is standard output."""
    try:
        if str(path) == "-":
            yield sys.stdout.buffer
        elif path.exists() and not path.is_file():  # a pipe or a device; a folder fails here
            with path.open("wb") as stream:
                yield stream
        else:
            target = path.resolve()
            partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
            try:
                with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
                    yield stream
                    stream.flush()
                    os.fsync(stream.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        cure = "Check the path, its permissions and the free space"
        raise UserError(path, f"cannot write it ({error.strerror})", cure) from None


def spreadsheet_text(text: str) -> str:
    """A cell that no spreadsheet runs as a formula, even one that splits it at semicolons, tabs or line ends."""
    return _FORMULA_START.sub("'", text)
