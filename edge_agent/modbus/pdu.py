"""Modbus reads and their replies, without the framing. There is no way to build a write."""

import struct
from collections.abc import Callable
from typing import NamedTuple

FUNCTIONS = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
MOST_REGISTERS, MOST_BITS = 125, 2000
EXCEPTION = 0x80

ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE, DEVICE_FAILURE, NO_PATH, NO_TARGET = 1, 2, 3, 4, 10, 11
NOT_FINAL = (5, NO_PATH, NO_TARGET)  # after these, the slave's real reply may still come
_MEANINGS = {
    1: "function not supported",
    2: "no such register",
    3: "request not accepted",
    4: "device failure",
    5: "still working",
    6: "device busy",
    10: "the gateway has no path to the unit",
    11: "the unit did not answer the gateway",
}


class Read(NamedTuple):
    unit: int
    function: int
    address: int
    quantity: int

    @property
    def pdu(self) -> bytes:
        return struct.pack(">BHH", self.function, self.address, self.quantity)

    @property
    def shape(self) -> bytes:
        """The function and byte count that start the reply: all that it says of the request it answers."""
        return bytes((self.function, (self.quantity + 7) // 8 if self.function < 3 else 2 * self.quantity))


def could_answer(reply: bytes, shape: bytes) -> bool:
    return reply[:2] == shape or reply[0] == shape[0] | EXCEPTION


def describe_exception(code: int) -> str:
    return f"exception {code}: {_MEANINGS.get(code, 'unknown to the standard')}"


def reply_size(head: bytes) -> int | None:
    """The length of the reply to a read that starts with `head`, two bytes or more; None if none does."""
    function, count = head[0], head[1]
    if 1 <= function - EXCEPTION <= 4:
        return 2
    if 1 <= count <= 250 and (function in (1, 2) or (function in (3, 4) and count % 2 == 0)):
        return 2 + count
    return None


def request_size(head: bytes) -> int | None:
    """The same for a read or write request; a lower bound while `head` is too short to tell."""
    if head[0] in (15, 16):
        return 6 + sum(head[5:6])
    return 5 if 1 <= head[0] <= 6 else None


def answer(request: bytes, functions: tuple[int, ...], fetch: Callable[[int, int, int], bytes | None]) -> bytes:
    """A read-only slave's reply. `fetch(function, address, quantity)` gives the data, or None if there is none."""
    function = request[0]
    if function not in functions:
        return refusal(function, ILLEGAL_FUNCTION)
    address, quantity = int.from_bytes(request[1:3]), int.from_bytes(request[3:5])
    if len(request) != 5 or not 1 <= quantity <= (MOST_BITS if function < 3 else MOST_REGISTERS):
        return refusal(function, ILLEGAL_VALUE)
    data = fetch(function, address, quantity) if address + quantity <= 0x10000 else None
    return refusal(function, ILLEGAL_ADDRESS) if data is None else bytes((function, len(data))) + data


def refusal(function: int, code: int) -> bytes:
    return bytes((function | EXCEPTION, code))
