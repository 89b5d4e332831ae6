"""Ports for the demo's broker and page."""

import contextlib
import socket
from collections.abc import Iterator

HOST = "127.0.0.1"


@contextlib.contextmanager
def claim_port(*choices: int) -> Iterator[int | None]:
    """The first of `choices` that is free; 0 stands for any.

    Its server starts later, so a name is held meanwhile that keeps a second demo from choosing the same.
    """
    with socket.socket(socket.AF_UNIX) as claim:
        yield next(filter(None, (_take(choice, claim) for choice in choices)), None)


def _take(choice: int, claim: socket.socket) -> int | None:
    with contextlib.suppress(OSError), socket.create_server((HOST, choice)) as probe:
        port = probe.getsockname()[1]
        claim.bind(f"\0edge-agent-demo-{port}")
        return port
    return None
