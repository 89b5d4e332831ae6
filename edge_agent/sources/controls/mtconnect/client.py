"""Requests to an agent, over one HTTP connection. They block, so the daemon makes them on a thread."""

import contextlib
import http.client
import re
import socket
import ssl
from collections.abc import Callable
from urllib.parse import quote, urlsplit

from edge_agent.config.sections.controls import MtConnectBus
from edge_agent.core.errors import UnusableSecret, UserError
from edge_agent.sources.controls.mtconnect.documents import DocumentError, parse
from edge_agent.sources.controls.polling import LastingRefusal, link_error

LARGEST_REPLY = 4 * 2**20  # about 25,000 data items
HEADERS = {"Accept": "application/xml, text/xml", "Cache-Control": "no-cache"}
CHECK_ADDRESS = "Check that the address is that of an MTConnect agent"


class AgentClient:
    def __init__(self, bus: MtConnectBus) -> None:
        self._bus, parts = bus, urlsplit(bus.mtconnect)
        self._path = quote(re.sub(r"(/(current|probe|sample))?/*$", "", parts.path), safe="/%")
        self._socket: socket.socket | None = None
        self._connection = http.client.HTTPConnection(parts.netloc, timeout=bus.timeout)
        if parts.scheme == "https":
            try:
                context = ssl.create_default_context(cafile=bus.ca_file)
            except OSError as error:
                cure = "Give a certificate in PEM that the service may read"
                raise UnusableSecret(bus.ca_file, f"ca_file cannot be used ({error.strerror})", cure) from None
            self._connection = http.client.HTTPSConnection(parts.netloc, timeout=bus.timeout, context=context)

    def get[T](self, request: str, read: Callable[[bytes], T]) -> T:
        url = self._bus.mtconnect
        try:
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(self.close)
                status, body = self._fetch(request)
                on_failure.pop_all()
            if status == 200:
                return read(body)
            if b"MTConnectError" in body:
                parse(body, "MTConnectError")
            raise DocumentError(f"has HTTP status {status}")
        except DocumentError as error:
            raise UserError(url, f"the reply {error}", CHECK_ADDRESS) from None
        except ssl.SSLCertVerificationError as error:
            cure = "Check ca_file, the name in the address, and this gateway's clock"
            raise LastingRefusal(url, f"its certificate was refused ({error.verify_message})", cure) from None
        except OSError as error:
            raise link_error(url, error, self._bus.timeout) from None
        except (http.client.HTTPException, ValueError) as error:
            raise UserError(url, f"the reply is not whole HTTP ({type(error).__name__})", CHECK_ADDRESS) from None

    def interrupt(self) -> None:
        """From another thread: end a request whose reply trickles in for ever."""
        link, self._socket = self._socket, None
        if link:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()

    def _fetch(self, request: str) -> tuple[int, bytes]:
        if self._connection.sock:
            try:
                return self._exchange(request)
            except ConnectionError, ssl.SSLEOFError:  # an agent may close an idle connection
                if not self._socket:  # but this was `interrupt`
                    raise
        self.close()
        self._connection.connect()
        self._socket = self._connection.sock  # the connection forgets it as soon as a last reply begins
        return self._exchange(request)

    def _exchange(self, request: str) -> tuple[int, bytes]:
        self._connection.request("GET", f"{self._path}/{request}", headers=HEADERS)
        with self._connection.getresponse() as response:
            announced = response.length or 0
            body = response.read(LARGEST_REPLY + 1) if announced <= LARGEST_REPLY else b""
        if max(announced, len(body)) > LARGEST_REPLY:
            cure = "Ask for one machine, by adding /NAME to the address"
            raise LastingRefusal(self._bus.mtconnect, f"the reply is too large, over {LARGEST_REPLY >> 20} MiB", cure)
        return response.status, body
