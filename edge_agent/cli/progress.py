"""A progress bar for the commands that take a while."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(description: str, shown: bool = True) -> Iterator[Callable[[float], None] | None]:
    """Gives what takes the share that is done, or None where nobody watches."""
    if not (shown and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=2) as bar:
        task = bar.add_task(description, total=1)
        yield lambda done: bar.update(task, completed=done)
