"""An HTTP server that shares the polling loop, and so takes only a small, fixed share of it."""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from edge_agent.config.values import Endpoint

MOST_CONNECTIONS = 128
MOST_UNREAD = 4_000_000  # bytes
LEAST_PAUSE_S = 0.005  # between two requests, and between two new connections
REST_PER_WORK = 9
LARGEST_BODY = 8192  # bytes

# The rest of a reply that waits for a client or a disk, and so must not keep other requests from their turn.
Pending = Callable[[], Awaitable[web.Response]]
Handler = Callable[[web.BaseRequest], Awaitable[web.Response | Pending]]

log = structlog.get_logger()


async def read_body(request: web.BaseRequest) -> bytes:
    return await request.clone(client_max_size=LARGEST_BODY).read()


class PacedServer:
    def __init__(self, endpoint: Endpoint, handler: Handler, headers: dict[str, str]) -> None:
        self._endpoint, self._handler, self._headers = endpoint, handler, headers
        self._turn = asyncio.Lock()
        self._next_turn = 0.0

    async def start(self) -> None:
        found = await asyncio.get_running_loop().getaddrinfo(*self._endpoint, type=socket.SOCK_STREAM)
        family, *_, address = min(found)  # IPv4 if the name has both
        self._socket = socket.create_server(address, family=family, backlog=4 * MOST_CONNECTIONS)
        self._socket.setblocking(False)
        silent = logging.Logger("http")  # aiohttp quotes a malformed request in its log, token and all
        silent.disabled = True
        self._server = web.Server(
            self._serve, handler_cancellation=True, logger=silent, access_log=None, lingering_time=0
        )
        self._accepting = asyncio.create_task(self._accept())

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                client, _ = await loop.sock_accept(self._socket)
                # Dropping the oldest means that clients which never finish cannot lock the others out.
                self._drop(keep=MOST_CONNECTIONS - 1)
                await loop.connect_accepted_socket(self._server, client)
            except OSError:
                pass  # the client left, or no descriptor is free just now
            await asyncio.sleep(LEAST_PAUSE_S)

    def _drop(self, keep: int) -> None:
        """Keep the newest connections, as far as the replies that they have left unread allow."""
        unread = 0
        transports = [connection.transport for connection in self._server.connections if connection.transport]
        for rank, transport in enumerate(reversed(transports)):
            waiting = transport.get_write_buffer_size()
            if rank >= keep or (waiting and unread > MOST_UNREAD):
                transport.abort()
            unread += waiting

    async def _serve(self, request: web.BaseRequest) -> web.Response:
        try:
            outcome = await self._handle_in_turn(request)
            response = outcome if isinstance(outcome, web.Response) else await outcome()
        except web.HTTPRequestEntityTooLarge:
            response = web.Response(status=413, text=f"The request is over {LARGEST_BODY} bytes.\n")
        except Exception:
            log.exception("the page could not answer")
            raise
        response.headers.update(self._headers)
        return response

    async def _handle_in_turn(self, request: web.BaseRequest) -> web.Response | Pending:
        async with self._turn:
            await asyncio.sleep(self._next_turn - time.monotonic())
            began = time.thread_time()
            self._drop(keep=MOST_CONNECTIONS)
            try:
                return await self._handler(request)
            finally:
                self._next_turn = time.monotonic() + max(REST_PER_WORK * (time.thread_time() - began), LEAST_PAUSE_S)

    async def stop(self) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting])
        self._socket.close()
        self._drop(keep=0)
        await self._server.shutdown(1)
