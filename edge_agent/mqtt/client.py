"""paho's client with a short path for the two packets that make up nearly all traffic: PUBLISH out, PUBACK in.

paho builds a message, a lock and a condition for each publish, and makes three `recv` calls and two objects for each
acknowledgement. It also keeps unacknowledged messages to send again, which here is the store's job. This is the only
file that touches paho's private parts, which is why paho's minor version is pinned.
"""

import socket
import ssl
from collections.abc import Callable
from time import monotonic

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.exception import MalformedPacket

LARGEST_PAYLOAD = 256 * 1024
_LARGEST_PACKET = LARGEST_PAYLOAD + 128 * 1024  # with room for a topic and properties
_PUBLISH, _PUBACK = int(paho.PUBLISH), int(paho.PUBACK)
_NOT_NOW = BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError
_CHUNK = 16384  # a whole TLS record, so that none is left half read where the event loop cannot see it


class Client(paho.Client):
    """One connection over a socket that is already open. It is never reconnected."""

    def __init__(self, link: socket.socket, client_id: str, v5: bool, on_ack: Callable[[int, int], None]) -> None:
        protocol = paho.MQTTv5 if v5 else paho.MQTTv311
        super().__init__(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        self.v5 = v5
        self.error: Exception | None = None  # why the link broke, which paho does not pass on
        self.heard_at = monotonic()
        self._link, self._on_ack = link, on_ack
        self._no_properties = b"\0" if v5 else b""
        self._received = bytearray()
        self._skip = 0

    @property
    def unwritten(self) -> int:
        return len(self._out_packet)

    def send(self, topic: bytes, payload: bytes, qos: int, retain: bool) -> int:
        """Write a PUBLISH now if the socket takes it. Returns its packet id, which `on_ack` gets with a reason code."""
        mid, packet_id = 0, b""
        if qos:
            mid = self._last_mid = self._last_mid % 65535 + 1
            packet_id = mid.to_bytes(2)
        body = b"".join((len(topic).to_bytes(2), topic, packet_id, self._no_properties, payload))
        packet, size = bytearray((_PUBLISH | qos << 1 | retain,)), len(body)
        while size > 127:
            packet.append(size & 127 | 128)
            size >>= 7
        packet.append(size)
        packet += body
        try:
            written = 0 if self._out_packet else self._link.send(packet)
        except _NOT_NOW:
            written = 0
        except OSError:  # left for `receive` to find, after the broker's last words, which may say why
            return mid
        if written < len(packet):
            self._packet_queue(_PUBLISH, packet[written:], mid, qos=1)  # at QoS 0 it would want a message object
        return mid

    def receive(self) -> None:
        """Handle all the packets that one `recv` brings."""
        try:
            data = self._link.recv(_CHUNK)
            if not data:
                raise ConnectionError("the broker closed the connection")
            self.heard_at = self._last_bytes_received = monotonic()
            self._received += data
            self._handle_received()
        except _NOT_NOW:
            pass
        except (OSError, MalformedPacket, ValueError, KeyError, IndexError) as error:
            self.abort(error)

    def abort(self, error: Exception) -> None:
        """Close with no DISCONNECT, so that the broker publishes the will."""
        self.error = self.error or error
        self._sock_close()

    def _create_socket(self) -> socket.socket:
        return self._link

    def _sock_send(self, buf: bytes | bytearray) -> int:
        try:
            return super()._sock_send(buf)
        except BlockingIOError:
            raise
        except OSError as error:
            self.error = self.error or error
            raise

    def _handle_received(self) -> None:
        data = self._received
        at = min(self._skip, len(data))
        self._skip -= at
        while self._sock and len(data) - at >= 2:
            start, size = at + 2, data[at + 1] & 127
            while data[start - 1] > 127:
                if start - at == 5:
                    raise ValueError("what answered does not speak MQTT")
                if start == len(data):
                    del data[:at]
                    return
                size |= (data[start] & 127) << 7 * (start - at - 1)
                start += 1
            # An oversized message is cut short, never held whole. It stays long enough for its reader to refuse it.
            if start + min(size, _LARGEST_PACKET) > len(data):
                break
            if data[at] == _PUBACK:
                self._on_ack(data[start] << 8 | data[start + 1], data[start + 2] if size > 2 else 0)
            else:
                self._hand_to_paho(data[at], data[start : start + min(size, _LARGEST_PACKET)])
            at = start + size
        self._skip += max(at - len(data), 0)
        del data[:at]

    def _hand_to_paho(self, command: int, body: bytearray) -> None:
        self._in_packet.update({"command": command, "packet": body, "remaining_length": len(body)})
        if failure := self._packet_handle():
            self.abort(ConnectionError(paho.error_string(failure).rstrip(".")))
