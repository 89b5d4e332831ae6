"""A read-only Modbus TCP server, on pymodbus's PDUs and framer.

The connections are ours: pymodbus's own server neither paces a flood nor makes room when it is full of dead clients.
"""

import asyncio
import contextlib
import socket
import struct
import time
from collections.abc import Callable
from typing import cast

from pymodbus import ExcCodes

from edge_agent.config.values import Endpoint
from edge_agent.core.errors import UserError
from edge_agent.modbus import pdu
from edge_agent.modbus.framing import Tcp

MOST_CLIENTS = 32
MOST_UNSENT = 64 * 1024  # bytes of replies that a client may leave unread
REQUEST_SPACING = 0.005  # per client, on average, so that none can keep the loop from polling
ACCEPT_SPACING = 0.01  # likewise for clients that do nothing but reconnect
BURST = 20  # requests that may come faster than that
_UNITS = (1, *pdu.SERVER_UNITS)


class RegisterServer:
    """Serves `read(address, quantity)`, the registers' bytes or None, as both input and holding registers."""

    def __init__(self, endpoint: Endpoint, read: Callable[[int, int], bytes | None]) -> None:
        self._endpoint, self._read = endpoint, read
        self._clients: set[_Connection] = set()
        self._accepting: asyncio.Task[None] | None = None

    async def start(self) -> None:
        family = socket.AF_INET6 if ":" in self._endpoint.host else socket.AF_INET
        try:
            self._listener = socket.create_server(self._endpoint, family=family)
        except OSError as error:
            cure = "Choose a free port, above 1023 unless the service may bind lower ones, on this machine's address"
            place = f"[modbus_server] listen {self._endpoint}"
            raise UserError(place, f"cannot listen there ({error.strerror})", cure) from None
        self._listener.setblocking(False)
        self._accepting = asyncio.create_task(self._accept())

    async def stop(self) -> None:
        if self._accepting:
            self._accepting.cancel()
            await asyncio.wait([self._accepting])
            self._listener.close()
            for client in list(self._clients):
                client.transport.abort()

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with contextlib.suppress(OSError):  # the client left, or there is no descriptor to spare just now
                connection, _ = await loop.sock_accept(self._listener)
                await loop.connect_accepted_socket(lambda: _Connection(self._clients, self._answer), connection)
            await asyncio.sleep(ACCEPT_SPACING)

    def _answer(self, unit: int, request: bytes) -> bytes:
        if unit not in _UNITS:
            return pdu.refusal(request[0], ExcCodes.GATEWAY_PATH_UNAVIABLE)
        return pdu.answer(request, (3, 4), self._fetch)

    def _fetch(self, _function: int, address: int, quantity: int) -> tuple[int, ...] | None:
        data = self._read(address, quantity)
        return None if data is None else struct.unpack(f">{quantity}H", data)


class _Connection(asyncio.Protocol):
    def __init__(self, clients: set[_Connection], answer: Callable[[int, bytes], bytes]) -> None:
        self._clients, self._answer = clients, answer
        self._buffer = bytearray()
        self._connected_at = time.monotonic()
        self._paid_until = 0.0  # when its requests so far would have ended, evenly spaced

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if len(self._clients) >= MOST_CLIENTS:
            # A controller that lost power never says goodbye, so the idlest makes room; first any that never asked.
            idlest = min(self._clients, key=lambda client: (client._paid_until, client._connected_at))  # noqa: SLF001
            self._clients.remove(idlest)
            idlest.transport.abort()
        self._clients.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._clients.discard(self)

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._serve()

    def _serve(self) -> None:
        buffer, transport, header = self._buffer, self.transport, Tcp.HEADER
        while len(buffer) >= header.size and not transport.is_closing():
            transaction_id, protocol, length, unit = header.unpack_from(buffer)
            end = 6 + length
            if protocol or not 2 <= length <= 254 or transport.get_write_buffer_size() > MOST_UNSENT:
                transport.abort()
                return
            if len(buffer) < end:
                return
            at = time.monotonic()
            spacing = REQUEST_SPACING * max(1, len(self._clients) / 4)
            if self._paid_until - at > BURST * spacing:
                transport.pause_reading()
                asyncio.get_running_loop().call_later(spacing, self._resume)
                return
            self._paid_until = max(self._paid_until, at) + spacing
            transport.write(Tcp().wrap(unit, self._answer(unit, bytes(buffer[header.size : end])), transaction_id))
            del buffer[:end]

    def _resume(self) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()
            self._serve()
