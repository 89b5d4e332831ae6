"""Which reads fetch a device's signals."""

import struct
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from edge_agent.config.sections.device import Device
from edge_agent.config.sections.registers import BIT_TABLES, STRUCT_CODES, Order, RegisterTable, ValueType, words_in
from edge_agent.modbus.decode import POWER, STATUS, raw_type, unpack
from edge_agent.modbus.pdu import FUNCTIONS, Read


class Field(NamedTuple):
    """One number in the device. It is always fetched by a single read, so its words belong together."""

    table: RegisterTable
    address: int
    end: int
    key: str
    type: ValueType
    order: Order = "ABCD"

    @property
    def span(self) -> tuple[str, int, int]:
        return self.table, self.address, self.end


class ReadBlock:
    """The fields of one read, in order of address."""

    def __init__(self, unit: int, fields: Sequence[Field]) -> None:
        self.fields = fields
        table, first = fields[0].table, fields[0].address
        self.read = Read(unit, FUNCTIONS[table], first, max(field.end for field in fields) - first)
        self._keys: list[str] = []
        self._others: list[Field] = []  # those that one big-endian struct cannot give
        layout, position = ">2x", first
        for field in fields:
            if field.type == "bool" or field.order != "ABCD" or field.address < position:
                self._others.append(field)
            else:
                layout += "xx" * (field.address - position) + STRUCT_CODES[field.type]
                position = field.end
                self._keys.append(field.key)
        self._unpack = struct.Struct(layout).unpack_from

    def decode(self, reply: bytes, values: dict[str, Any]) -> None:
        values.update(zip(self._keys, self._unpack(reply)))  # noqa: B905 (the keyword costs as much as the zip)
        for field in self._others:
            start = field.address - self.read.address
            if field.table in BIT_TABLES:
                values[field.key] = reply[2 + start // 8] >> start % 8 & 1
            else:
                data = reply[2 + 2 * start : 2 + 2 * (field.end - self.read.address)]
                values[field.key] = unpack(data, field.type, field.order)

    def halves(self) -> list[ReadBlock]:
        """Two smaller blocks; none if this is a single value."""
        spans = sorted({field.span for field in self.fields})
        cut = sum(field.span < spans[len(spans) // 2] for field in self.fields)
        return [ReadBlock(self.read.unit, part) for part in (self.fields[:cut], self.fields[cut:])] if cut else []


def fields_of(device: Device) -> Iterator[Field]:
    for signal in device.signal:
        table, address = signal.location
        kind = "bool" if table in BIT_TABLES else raw_type(signal.type)
        yield Field(table, address, address + words_in(kind), signal.name, kind, signal.order)
        if signal.status:
            place, word = signal.status.beside(table)
            yield Field(place, word, word + 1, signal.name + STATUS, "bool" if place in BIT_TABLES else "uint16")
        if power := signal.decimals or signal.exponent:
            place, word = power.beside(table)
            yield Field(place, word, word + 1, signal.name + POWER, "int16")


def plan(device: Device, refused: Collection[tuple[str, int, int]] = ()) -> list[ReadBlock]:
    """Neighbours share a read, but the spans that the device has refused each get their own."""
    groups: list[list[Field]] = []
    end = 0
    for field in sorted(fields_of(device)):
        first, last = (groups[-1][0], groups[-1][-1]) if groups else (None, field)
        longest = device.max_registers * (16 if field.table in BIT_TABLES else 1)
        if (
            first is not None
            and first.table == field.table
            and field.address - end <= device.max_gap
            and field.end - first.address <= longest
            and (field.span == last.span or (field.span not in refused and last.span not in refused))
        ):
            groups[-1].append(field)
            end = max(end, field.end)
        else:
            groups.append([field])
            end = field.end
    return [ReadBlock(device.unit, group) for group in groups]


def sync_reads(blocks: Sequence[ReadBlock]) -> list[Read]:
    """Harmless reads whose replies cannot be mistaken for any block's, likeliest to be answered first.

    One is the start of a block, cut between values. The other is a block's first value in another table,
    for which even a refusal will do.
    """
    shapes = {block.read.shape for block in blocks}
    functions = {block.read.function for block in blocks}
    parts = (block.read._replace(quantity=field.end - block.read.address) for block in blocks for field in block.fields)
    first = blocks[0].read._replace(quantity=blocks[0].fields[0].end - blocks[0].read.address)
    elsewhere = (first._replace(function=function) for function in sorted((3, 4, 2, 1), key=functions.__contains__))
    found = (next((read for read in reads if read.shape not in shapes), None) for reads in (parts, elsewhere))
    return [read for read in found if read]
