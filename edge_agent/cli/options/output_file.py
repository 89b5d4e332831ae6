"""What the commands that write a file share."""

from collections.abc import Iterable
from pathlib import Path

from edge_agent.core.errors import UserError


def check_output(option: str, file: Path | None, inputs: Iterable[Path]) -> None:
    """Before the work, so that none is wasted."""
    if file is None:
        return
    if file.resolve() in [path.resolve() for path in inputs]:
        raise UserError(option, "that file is one of the inputs", "Give another")
    if file.is_dir() or not file.parent.is_dir():
        raise UserError(file, "a file cannot be written there", "Give a file in a folder that exists")
