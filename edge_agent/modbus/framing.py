"""RTU, ASCII and TCP frames: wrapping a PDU, and finding one in a stream of bytes."""

import enum
import re
import struct
from collections.abc import Callable
from typing import NamedTuple, Protocol

Sizer = Callable[[bytes], int | None]  # the start of a PDU -> its length


class Frame(NamedTuple):
    end: int
    unit: int
    pdu: bytes
    number: int = 0  # TCP's transaction id


class Miss(enum.Enum):
    NOISE = enum.auto()  # no frame starts here
    PARTIAL = enum.auto()  # more bytes may complete one
    DAMAGED = enum.auto()  # it has the form of a frame, but fails its check


class Framing(Protocol):
    def wrap(self, unit: int, pdu: bytes, number: int = 0) -> bytes: ...

    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | Miss: ...


class Rtu:
    """Frames are found by length and CRC, since USB adapters and TCP do not preserve the silences between them."""

    def __init__(self) -> None:
        from pymodbus.framer.base import FramerRTU  # slow to import, and Modbus TCP has no use for it

        self._crc = FramerRTU.compute_CRC

    def wrap(self, unit: int, pdu: bytes, number: int = 0) -> bytes:
        body = bytes((unit,)) + pdu
        return body + self._crc(body).to_bytes(2)

    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | Miss:
        if len(data) - start < 3:
            return Miss.PARTIAL
        size = sizer(data[start + 1 : start + 7])
        if size is None:
            return Miss.NOISE
        end = start + size + 3
        if end > len(data):
            return Miss.PARTIAL
        return Miss.DAMAGED if self._crc(data[start:end]) else Frame(end, data[start], data[start + 1 : end - 2])


class Ascii:
    _WHOLE = re.compile(rb":((?:[0-9A-Fa-f]{2}){4,255})\r\n")
    _BEGUN = re.compile(rb":[0-9A-Fa-f]{0,510}\r?\Z")

    def __init__(self) -> None:
        from pymodbus.framer.base import FramerAscii

        self._lrc = FramerAscii.compute_LRC

    def wrap(self, unit: int, pdu: bytes, number: int = 0) -> bytes:
        body = bytes((unit,)) + pdu
        return f":{body.hex().upper()}{self._lrc(body):02X}\r\n".encode()

    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | Miss:
        if match := self._WHOLE.match(data, start):
            body = bytes.fromhex(match[1].decode())
            pdu = body[1:-1]
            if self._lrc(body):
                return Miss.DAMAGED
            return Frame(match.end(), body[0], pdu) if sizer(pdu) == len(pdu) else Miss.NOISE
        if self._BEGUN.match(data, start):
            return Miss.PARTIAL
        return Miss.DAMAGED if data.startswith(b":", start) else Miss.NOISE


class Tcp:
    HEADER = struct.Struct(">HHHB")  # transaction id, protocol (always 0), length of the rest, unit

    def wrap(self, unit: int, pdu: bytes, number: int = 0) -> bytes:
        return self.HEADER.pack(number, 0, len(pdu) + 1, unit) + pdu

    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | Miss:
        if any(data[start + 2 : start + 5]):
            return Miss.NOISE
        if len(data) - start < 9:
            return Miss.PARTIAL
        number, _, length, unit = self.HEADER.unpack_from(data, start)
        if sizer(data[start + 7 : start + 13]) != length - 1:
            return Miss.NOISE
        end = start + 6 + length
        return Miss.PARTIAL if end > len(data) else Frame(end, unit, data[start + 7 : end], number)


FRAMINGS: dict[str, Callable[[], Framing]] = {"rtu": Rtu, "ascii": Ascii, "tcp": Tcp}


def silence(baud: int, character: float) -> float:
    """The standard's gap between frames, in seconds."""
    return 3.5 * character if baud <= 19200 else 0.00175
