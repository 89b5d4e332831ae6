"""Modbus reads and their replies, without the framing. There is no way to build a write."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pymodbus import DefinePDU
from pymodbus import ExcCodes as ExcCodes
from pymodbus.pdu import PDUexception

FUNCTIONS = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
MOST_REGISTERS, MOST_BITS = 125, 2000
EXCEPTION = 0x80
SERVER_UNITS = (255, 0)  # how a Modbus TCP client says "the server itself"

BAD_RANGE = (ExcCodes.ILLEGAL_ADDRESS, ExcCodes.ILLEGAL_VALUE)  # a shorter read may be accepted
FROM_GATEWAY = (ExcCodes.GATEWAY_PATH_UNAVIABLE, ExcCodes.GATEWAY_NO_RESPONSE)
NOT_FINAL = (ExcCodes.ACKNOWLEDGE, *FROM_GATEWAY)  # after these, the slave's real reply may still come
_MEANINGS = {
    1: "function not supported",
    2: "no such register",
    3: "request not accepted",
    4: "device failure",
    5: "still working",
    6: "device busy",
    7: "request refused",
    8: "memory parity error",
    10: "the gateway has no path to the unit",
    11: "the unit did not answer the gateway",
}
# pymodbus's PDUs begin with the unit id, which the standard's and ours do not.
_CLASSES: dict[int, Any] = {code: DefinePDU.lookupPduClass(bytes((0, code))) for code in (*range(1, 7), 15, 16, 22, 23)}
_READS = {code: _CLASSES[code] for code in FUNCTIONS.values()}
HEAD_BYTES = 10  # of a PDU, that are enough to tell its length


class Read(NamedTuple):
    unit: int
    function: int
    address: int
    quantity: int

    @property
    def pdu(self) -> bytes:
        return bytes(_READS[self.function](True, 0, address=self.address, count=self.quantity).to_bytes()[1:])

    @property
    def shape(self) -> bytes:
        """The function and byte count that start the reply: all that it says of the request it answers."""
        return bytes((self.function, (self.quantity + 7) // 8 if self.function < 3 else 2 * self.quantity))


def could_answer(reply: bytes, shape: bytes) -> bool:
    return reply[:2] == shape or reply[0] == shape[0] | EXCEPTION


def exception_code(reply: bytes) -> int | None:
    return reply[1] if reply[0] & EXCEPTION else None


def describe_exception(code: int) -> str:
    return f"exception {code}: {_MEANINGS.get(code, 'unknown to the standard')}"


def reply_size(head: bytes) -> int | None:
    """The length of the reply to a read that starts with `head`, two bytes or more; None if none does."""
    function, count = head[0], head[1]
    if function - EXCEPTION in _READS:
        return 2
    if 1 <= count <= 250 and function in _READS and (function < 3 or count % 2 == 0):
        return 2 + count
    return None


def request_size(head: bytes) -> int | None:
    """The same for a read or write request; a lower bound while `head` is too short to tell."""
    kind = _CLASSES.get(head[0])
    return kind and int(kind.calculatePduSize(True, b"\0" + head + bytes(265))) - 1


def answer(request: bytes, functions: Sequence[int], fetch: Callable[[int, int, int], Sequence[int] | None]) -> bytes:
    """A read-only slave's reply. `fetch(function, address, quantity)` gives the words or bits, or None."""
    function = request[0]
    if function not in functions:
        return refusal(function, ExcCodes.ILLEGAL_FUNCTION)
    read = _READS[function](True, 0)
    if len(request) != request_size(request) or read.from_bytes(b"\0" + request):
        return refusal(function, ExcCodes.ILLEGAL_VALUE)
    data = fetch(function, read.address, read.count) if read.address + read.count <= 0x10000 else None
    if data is None:
        return refusal(function, ExcCodes.ILLEGAL_ADDRESS)
    return bytes(_READS[function](False, 0, **{"bits" if function < 3 else "registers": list(data)}).to_bytes()[1:])


def refusal(function: int, code: int) -> bytes:
    return PDUexception(0, function, code).to_bytes()[1:]
