"""Simulated slaves on a pseudo-terminal or a TCP port, served by a thread for the length of a `with` block."""

import contextlib
import os
import select
import socket
import threading
import time
import tty
from collections.abc import Iterator
from pathlib import Path

from edge_agent.config.values import Endpoint
from edge_agent.core.errors import UserError
from edge_agent.simulator.servers.slaves import Slaves, Wire

MOST_MASTERS = 64
_STOP_CHECK = 0.05


@contextlib.contextmanager
def serve_pty(slaves: Slaves) -> Iterator[Path]:
    """Yield the path that a master opens as its serial port."""
    ours, theirs = os.openpty()  # their end stays open here too, so that masters can come and go
    try:
        tty.setraw(theirs)
        with _serving(slaves, {ours: Wire(slaves)}, None):
            yield Path(os.ttyname(theirs))
    finally:
        os.close(theirs)


@contextlib.contextmanager
def serve_tcp(slaves: Slaves, host: str = "127.0.0.1", port: int = 0) -> Iterator[Endpoint]:
    """Yield the address served; the system picks the port unless one is given."""
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        cause = f"cannot listen there ({error.strerror})"
        raise UserError(f"{host}:{port}", cause, "Choose a free port above 1023") from None
    with listener, _serving(slaves, {}, listener):
        yield Endpoint((host, listener.getsockname()[1]))


@contextlib.contextmanager
def _serving(slaves: Slaves, wires: dict[int, Wire], listener: socket.socket | None) -> Iterator[None]:
    stop = threading.Event()

    def accept(listener: socket.socket) -> None:
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            if len(wires) < MOST_MASTERS:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.setblocking(False)
                wires[client.detach()] = Wire(slaves)

    def receive(fd: int) -> None:
        with contextlib.suppress(OSError):
            if data := os.read(fd, 4096):
                wires[fd].receive(data, time.monotonic())
                return
        del wires[fd]
        os.close(fd)

    def serve() -> None:
        while not stop.is_set():
            wait = min([_STOP_CHECK, *(wire.due - time.monotonic() for wire in wires.values())])
            for ready in select.select([*wires, *([listener.fileno()] if listener else [])], [], [], max(wait, 0))[0]:
                if ready in wires:
                    receive(ready)
                elif listener:
                    accept(listener)
            for fd, wire in wires.items():
                if data := wire.transmit(time.monotonic()):
                    with contextlib.suppress(OSError):  # nobody is listening
                        os.write(fd, data)

    for fd in wires:
        os.set_blocking(fd, False)
    thread = threading.Thread(target=serve, name="slaves", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        for fd in wires:
            os.close(fd)
