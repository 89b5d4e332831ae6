"""RTU, ASCII and TCP frames. pymodbus builds and checks them.

Finding them in a stream is done here, because its decoders do not tell a partial frame from a damaged one or from
noise, and the master's timing depends on that.
"""

import enum
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from pymodbus import ModbusPdu
from pymodbus.framer.base import FramerAscii, FramerRTU, FramerSocket

from edge_agent.modbus.pdu import HEAD_BYTES

Sizer = Callable[[bytes], int | None]  # the start of a PDU -> its length


class Frame(NamedTuple):
    end: int
    unit: int
    pdu: bytes
    transaction_id: int = 0


class NoFrame(enum.Enum):
    NOISE = enum.auto()  # no frame starts here
    PARTIAL = enum.auto()  # more bytes may complete one
    DAMAGED = enum.auto()  # it has the form of a frame, but fails its check


class _EncodedPdu(ModbusPdu):
    def __init__(self, unit: int, pdu: bytes, transaction_id: int) -> None:
        super().__init__(True, unit, transaction_id)
        self._pdu = pdu

    def to_bytes(self) -> bytes:
        return bytes((self.dev_id,)) + self._pdu


class Framing(ABC):
    _framer: FramerRTU | FramerAscii | FramerSocket

    def wrap(self, unit: int, pdu: bytes, transaction_id: int = 0) -> bytes:
        return self._framer.buildFrame(_EncodedPdu(unit, pdu, transaction_id))

    @abstractmethod
    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | NoFrame: ...

    @abstractmethod
    def unwrap(self, data: bytes) -> Frame | None:
        """All of `data` as one frame, whatever its PDU looks like."""


class Rtu(Framing):
    """Frames are found by length and CRC, since USB adapters and TCP do not preserve the silences between them."""

    _framer = FramerRTU(True, None)

    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | NoFrame:
        if len(data) - start < 3:
            return NoFrame.PARTIAL
        size = sizer(data[start + 1 : start + 1 + HEAD_BYTES])
        if size is None:
            return NoFrame.NOISE
        end = start + size + 3
        if end > len(data):
            return NoFrame.PARTIAL
        if FramerRTU.compute_CRC(data[start:end]):
            return NoFrame.DAMAGED
        return Frame(end, data[start], data[start + 1 : end - 2])

    def unwrap(self, data: bytes) -> Frame | None:
        return Frame(len(data), data[0], data[1:-2]) if len(data) >= 5 and not FramerRTU.compute_CRC(data) else None


class Ascii(Framing):
    _framer = FramerAscii(True, None)
    _WHOLE = re.compile(rb":((?:[0-9A-Fa-f]{2}){4,255})\r\n")
    _BEGUN = re.compile(rb":[0-9A-Fa-f]{0,510}\r?\Z")

    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | NoFrame:
        if match := self._WHOLE.match(data, start):
            frame = self._checked(match)
            if frame is None:
                return NoFrame.DAMAGED
            return frame if sizer(frame.pdu) == len(frame.pdu) else NoFrame.NOISE
        if self._BEGUN.match(data, start):
            return NoFrame.PARTIAL
        return NoFrame.DAMAGED if data.startswith(b":", start) else NoFrame.NOISE

    def unwrap(self, data: bytes) -> Frame | None:
        match = self._WHOLE.fullmatch(data)
        return self._checked(match) if match else None

    @staticmethod
    def _checked(match: re.Match[bytes]) -> Frame | None:
        body = bytes.fromhex(match[1].decode())
        return None if FramerAscii.compute_LRC(body) else Frame(match.end(), body[0], body[1:-1])


class Tcp(Framing):
    _framer = FramerSocket(True, None)
    HEADER = struct.Struct(">HHHB")  # transaction id, protocol (always 0), length of the rest, unit

    def frame_at(self, data: bytes, start: int, sizer: Sizer) -> Frame | NoFrame:
        if any(data[start + 2 : start + 5]):
            return NoFrame.NOISE
        if len(data) - start < 9:
            return NoFrame.PARTIAL
        transaction_id, _, length, unit = self.HEADER.unpack_from(data, start)
        if sizer(data[start + 7 : start + 7 + HEAD_BYTES]) != length - 1:
            return NoFrame.NOISE
        end = start + 6 + length
        return NoFrame.PARTIAL if end > len(data) else Frame(end, unit, data[start + 7 : end], transaction_id)

    def unwrap(self, data: bytes) -> Frame | None:
        return Frame(len(data), data[6], data[7:], int.from_bytes(data[:2])) if len(data) >= 9 else None


FRAMINGS: dict[str, Callable[[], Framing]] = {"rtu": Rtu, "ascii": Ascii, "tcp": Tcp}


def silence(baud: int, character: float) -> float:
    """The standard's gap between frames, in seconds."""
    return 3.5 * character if baud <= 19200 else 0.00175
