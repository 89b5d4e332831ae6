"""Opening a bus's serial port or TCP connection."""

import array
import contextlib
import errno
import fcntl
import os
import socket
import termios
from pathlib import Path
from typing import Protocol

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.config.values import Endpoint
from edge_agent.core.errors import UserError

CONNECT_TIMEOUT = 3.0
BY_ID = Path("/dev/serial/by-id")


class Port(Protocol):
    """An open, non-blocking link, to be used with os.read and os.write."""

    def fileno(self) -> int: ...

    def close(self) -> None: ...


def open_port(bus: ModbusBus) -> Port:
    """May block for seconds. Raises UserError."""
    return _connect(bus.tcp) if bus.tcp else _open_serial(Path(str(bus.serial)), bus)


def close_port(port: Port) -> None:
    """Unsent bytes are dropped first, or closing a stalled serial port would block for half a minute."""
    with contextlib.suppress(termios.error):
        termios.tcflush(port.fileno(), termios.TCOFLUSH)
    with contextlib.suppress(OSError):
        port.close()


def is_pseudo_terminal(path: Path) -> bool:
    return path.resolve().parent == Path("/dev/pts")


def stable_name(path: Path) -> Path | None:
    """The link to the same adapter that will survive a replug, if `path` is not already a link."""
    links = [] if path.is_symlink() else sorted(BY_ID.glob("*"))
    return next((link for link in links if link.resolve() == path), None)


def _connect(endpoint: Endpoint) -> Port:
    try:
        connection = socket.create_connection(endpoint, CONNECT_TIMEOUT)
    except (OSError, UnicodeError) as error:
        cause = f"cannot connect ({getattr(error, 'strerror', None) or error})"
        raise UserError(endpoint, cause, "Check the address, the cable and that Modbus TCP is switched on") from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setblocking(False)
    return connection


def _open_serial(path: Path, bus: ModbusBus) -> Port:
    import serial

    # With an inter-byte timeout an idle port reads as "try again", and only a lost one as empty.
    port = serial.Serial(baudrate=bus.baud, stopbits=bus.stop_bits, exclusive=True, inter_byte_timeout=0)
    port.port = str(path)
    hardware = not is_pseudo_terminal(path)  # the simulator's line has neither parity nor a transceiver
    if hardware:
        port.bytesize, port.parity = bus.data_bits, bus.parity[0].upper()
    try:
        port.open()
        if hardware and bus.rs485:
            _enable_rs485(port.fileno())
    except (OSError, ValueError, termios.error) as error:
        port.close()
        raise _explain(path, bus, error) from None
    with contextlib.suppress(ValueError):  # only some drivers have it
        port.set_low_latency_mode(True)
    return port


def _enable_rs485(fd: int) -> None:
    """Keep the RTS polarity, delays and termination that the board has set, some of which pyserial would overwrite."""
    from serial import serialposix as linux

    settings = array.array("I", [0] * 8)  # struct serial_rs485, which starts with the flags
    try:
        fcntl.ioctl(fd, linux.TIOCGRS485, settings)
        settings[0] |= linux.SER_RS485_ENABLED
        if not settings[0] & (linux.SER_RS485_RTS_ON_SEND | linux.SER_RS485_RTS_AFTER_SEND):
            settings[0] |= linux.SER_RS485_RTS_ON_SEND
        fcntl.ioctl(fd, linux.TIOCSRS485, settings)
    except OSError as error:
        raise ValueError("the driver has no RS485 mode") from error


def _explain(path: Path, bus: ModbusBus, error: Exception) -> UserError:
    number = error.errno if isinstance(error, OSError) else None
    if number in (errno.EAGAIN, errno.EBUSY):
        holder, words = _holder(path)
        if "run" in words and any("edge" in word and "agent" in word for word in words):
            cure = "Stop it first (sudo systemctl stop edge-agent), or look at its readings and health over MQTT"
            return UserError(path, f"the edge-agent daemon{holder} holds the port", cure)
        return UserError(
            path, f"another program{holder} holds the port", "Stop it first; it may be the edge-agent daemon"
        )
    if number == errno.ENOENT:
        present = ", ".join(map(str, sorted(BY_ID.glob("*")))) or "none is there now"
        return UserError(
            path, "there is no such port", f"Plug the adapter in, and name it by its link in {BY_ID} ({present})"
        )
    if number == errno.EACCES:
        return UserError(
            path, "permission denied", "Add the user to the port's group, usually dialout, and log in again"
        )
    if number:
        return UserError(path, f"cannot open it ({os.strerror(number)})", "Check the path and the adapter")
    settings = bus.format + " in RS485 mode" * bus.rs485
    return UserError(path, f"it is no serial port, or its driver refuses {settings}", "Check the path and the settings")


def _holder(path: Path) -> tuple[str, list[str]]:
    """Words that identify the process with the lock, and its command line, as far as /proc shows them."""
    with contextlib.suppress(OSError):
        status = path.stat()
        file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
        for lock in map(str.split, Path("/proc/locks").read_text().splitlines()):
            if lock[5] == file:
                return f" (process {lock[4]})", Path(f"/proc/{lock[4]}/cmdline").read_text(errors="replace").split("\0")
    return "", []
