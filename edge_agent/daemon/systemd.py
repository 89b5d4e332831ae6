"""The service manager's notification socket. Without one, this does nothing."""

import contextlib
import os
import socket


def notify(*lines: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.setblocking(False)
        link.sendto("\n".join(lines).encode(), "\0" + address[1:] if address.startswith("@") else address)
