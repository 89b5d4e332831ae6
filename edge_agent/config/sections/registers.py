"""Where a value lies in a Modbus device, and how it is encoded."""

import struct
from typing import Annotated, Literal

from msgspec import Meta

from edge_agent.config.values import TomlTable

RegisterTable = Literal["holding", "input", "coil", "discrete"]
ValueType = Literal[
    "bool", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64", "bcd16", "bcd32"
]
Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]  # the bytes as they arrive, A being the most significant
Bit = Annotated[int, Meta(ge=0, le=63)]
Word = Annotated[int, Meta(ge=0, le=0xFFFF)]

BIT_TABLES = ("coil", "discrete")
STRUCT_CODES: dict[ValueType, str] = {
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "float32": "f",
    "int64": "q",
    "uint64": "Q",
    "float64": "d",
    "bcd16": "H",
    "bcd32": "I",
}
_TABLE_OF_DIGIT: dict[int, RegisterTable] = {0: "coil", 1: "discrete", 3: "input", 4: "holding"}


def words_in(kind: ValueType) -> int:
    return 1 if kind == "bool" else struct.calcsize(f">{STRUCT_CODES[kind]}") // 2


def locate(address: int | None, reference: int | None, table: RegisterTable | None) -> tuple[RegisterTable, int]:
    """The table and wire address that a user means. Raises ValueError where that is in doubt."""
    if address is not None and reference is None:
        if address > 0xFFFF or (table is None and 30_000 < address < 50_000 and address != 40_000):
            also = ', or add table = "holding" if it is the address on the wire' if address <= 0xFFFF else ""
            raise ValueError(
                f"address = {address} looks like a manual's reference, but address counts from 0 as on the wire. "
                f"Write reference = {address}{also}"
            )
        return table or "holding", address
    if reference is None or address is not None:
        raise ValueError("a register is named once. Give either address (from 0) or reference (such as 40001)")
    digit, number = divmod(reference, 100_000 if reference >= 100_000 else 10_000)
    named = _TABLE_OF_DIGIT.get(digit)
    # A short number is as likely a register counted from 1 as a coil.
    if named is None or not 1 <= number <= 0x10000 or (named == "coil" and table != "coil"):
        raise ValueError(
            f"reference = {reference} is not like 40001 (holding), 30001 (input) or 10001 (discrete). "
            f'For an address on the wire write address = {reference}; for a coil add table = "coil"'
        )
    if table not in (None, named):
        raise ValueError(f'reference = {reference} is in the {named} table, but table = "{table}". Remove table')
    return named, number - 1


class Register(TomlTable, frozen=True, kw_only=True):
    """A register that qualifies a signal. Unless told otherwise, it is in the signal's table."""

    address: Annotated[int, Meta(ge=0)] | None = None
    reference: Annotated[int, Meta(ge=0)] | None = None
    table: RegisterTable | None = None

    def beside(self, table: RegisterTable) -> tuple[RegisterTable, int]:
        return locate(self.address, self.reference, self.table or (table if self.reference is None else None))


class Status(Register, frozen=True, kw_only=True):
    """The signal is good while this register, under `mask`, equals `ok`."""

    mask: Annotated[int, Meta(ge=1, le=0xFFFF)] = 0xFFFF
    ok: Word = 0

    def __post_init__(self) -> None:
        if self.ok & ~self.mask:
            raise ValueError("ok has bits outside mask, so the signal could never be good. Correct one of them")
