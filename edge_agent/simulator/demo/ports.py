"""Ports for the demo's broker and page."""

import contextlib
import socket
from collections.abc import Iterator

from edge_agent.core.errors import UserError

HOST = "127.0.0.1"


@contextlib.contextmanager
def claim_port(option: str, asked: int | None, usual: int) -> Iterator[int]:
    """The port asked for, where 0 stands for any. If none was, the usual one or else any.

    Its server starts later, so a name is held meanwhile that keeps a second demo from choosing the same.
    """
    with socket.socket(socket.AF_UNIX) as claim:
        choices = (usual, 0) if asked is None else (asked,)
        if not (port := next(filter(None, (_take(choice, claim) for choice in choices)), None)):
            raise UserError(option, f"port {asked} is in use or not allowed", "Give another, or leave the option out")
        yield port


def _take(choice: int, claim: socket.socket) -> int | None:
    with contextlib.suppress(OSError), socket.create_server((HOST, choice)) as probe:
        port = probe.getsockname()[1]
        claim.bind(f"\0edge-agent-demo-{port}")
        return port
    return None
