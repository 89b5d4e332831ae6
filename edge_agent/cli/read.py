"""`edge-agent read`."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from typing import get_args

from edge_agent.cli.options.line import add_line_options, given_keys, make_bus
from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.config.sections.registers import BIT_TABLES, Order, RegisterTable, ValueType, locate, words_in
from edge_agent.core.errors import UserError
from edge_agent.core.text.durations import format_duration
from edge_agent.modbus import pdu
from edge_agent.modbus.blocking import BlockingMaster, Exchange
from edge_agent.modbus.decode import shortest, unpack

_WIDE_TYPES: tuple[tuple[ValueType, ...], ...] = (("int32", "uint32", "float32"), ("int64", "uint64", "float64"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_line_options(parser, parser.add_mutually_exclusive_group(required=True), timeout="1s")
    parser.add_argument("--unit", type=int, default=1, help="the slave's id (default: 1)")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--address", type=number, help="as on the wire, from 0; such as 16 or 0x10")
    where.add_argument("--reference", type=number, help="as in some manuals, such as 40001")
    parser.add_argument("--table", choices=get_args(RegisterTable), help="default: holding")
    parser.add_argument("--count", type=int, help="registers or bits (default: as many of 4 as the device gives)")
    parser.epilog = "Unless told otherwise, a serial line is RTU at 19200 8N1."


def number(text: str) -> int:
    return int(text, 16 if text.lower().startswith("0x") else 10)


def run(args: argparse.Namespace) -> int:
    bus, (table, reads) = make_bus(given_keys(args)), _reads(args)
    with BlockingMaster(bus) as client:
        for read in reads:
            try:
                exchange = client.ask(read)
            except ConnectionError:
                return _fail("the link was closed at the other end. Check --unit and --framing")
            print(*_frames(exchange, bus), sep="\n")
            if not (exchange.reply and pdu.exception_code(exchange.reply) in pdu.BAD_RANGE):
                break
    if client.line.echo:
        print("The adapter hears its own requests (echo). That needs no setting.")
    reply = exchange.reply
    if exchange.quirk and reply is None:
        return _fail(f"the reply breaks the standard, and its data is not certain: {exchange.quirk}")
    if exchange.quirk:
        print(f"The reply breaks the standard: {exchange.quirk}. That needs no setting.")
    if reply is None and client.line.damaged:
        return _fail("the reply was damaged. Check wiring and termination, and that no two devices share this id")
    if reply is None:
        return _fail(
            f"unit {read.unit} did not answer in {format_duration(bus.timeout)}. Find ids and baud with `scan`"
        )
    if reply[0] & pdu.EXCEPTION:
        cure = ". Check --table and --count; a manual that counts from 1 means one address less" * (reply[1] <= 3)
        return _fail(f"unit {read.unit} refused, with {pdu.describe_exception(reply[1])}{cure}")
    print(f"\nUnit {read.unit}, {table} table, answered in {format_duration(exchange.seconds)}.")
    for rows in [_bits(read, reply[2:])] if table in BIT_TABLES else _registers(read, reply[2:]):
        _print_table(rows)
    return 0


def _reads(args: argparse.Namespace) -> tuple[RegisterTable, list[pdu.Read]]:
    """What to ask for, in turn, until the device accepts one."""
    try:
        table, address = locate(args.address, args.reference, args.table)
    except ValueError as error:
        cause, _, cure = str(error).rpartition(". ")
        for key in ("address", "reference", "table"):
            cause, cure = (text.replace(f"{key} = ", f"--{key} ") for text in (cause, cure))
        raise UserError("read", cause, cure) from None
    most = min(pdu.MOST_BITS if table in BIT_TABLES else pdu.MOST_REGISTERS, 0x10000 - address)
    for option, value, least, highest in (
        ("unit", args.unit, 0, 255),
        ("address", address, 0, 0xFFFF),
        ("count", args.count, 1, most),
    ):
        if value is not None and not least <= value <= highest:
            raise UserError(f"--{option}", f"{value} is out of bounds", f"Choose from {least} to {highest}")
    counts = [args.count] if args.count else [count for count in (4, 2, 1) if count <= most]
    return table, [pdu.Read(args.unit, pdu.FUNCTIONS[table], address, count) for count in counts]


def _fail(message: str) -> int:
    print(f"edge-agent: {message}.", file=sys.stderr)
    return 1


def _frames(exchange: Exchange, bus: ModbusBus) -> Iterator[str]:
    for label, data in (("sent    ", exchange.sent), ("received", exchange.received)):
        yield f"{label} {(repr(data)[2:-1] if bus.frames == 'ascii' else data.hex(' ')) or 'nothing'}"


def _bits(read: pdu.Read, data: bytes) -> list[Sequence[object]]:
    bits = int.from_bytes(data, "little")
    return [("address", "bit"), *((read.address + index, bits >> index & 1) for index in range(read.quantity))]


def _registers(read: pdu.Read, data: bytes) -> Iterator[list[Sequence[object]]]:
    rows: list[Sequence[object]] = [
        ("address", "reference", "hex", "bits", "int16", "uint16", "int16 BADC", "uint16 BADC")
    ]
    for index in range(read.quantity):
        address, word = read.address + index, data[2 * index : 2 * index + 2]
        reference = f"{4 if read.function == 3 else 3}{address + 1:04}"
        numbers = (_show(word, kind, order) for order in ("ABCD", "BADC") for kind in ("int16", "uint16"))
        rows.append((address, reference, f"0x{word.hex()}", f"{word[0]:08b} {word[1]:08b}", *numbers))
    yield rows
    for kinds in _WIDE_TYPES:
        words = words_in(kinds[0])
        rows = [("address", "order", *kinds)]
        for index in range(0, read.quantity - words + 1, words):
            value = data[2 * index : 2 * (index + words)]
            rows += [
                (read.address + index, order, *(_show(value, kind, order) for kind in kinds))
                for order in get_args(Order)
            ]
        if len(rows) > 1:
            yield rows


def _show(data: bytes, kind: ValueType, order: Order) -> float:
    value = unpack(data, kind, order)
    return shortest(value) if kind == "float32" and math.isfinite(value) else value


def _print_table(rows: list[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(str(cell).rjust(width) for cell, width in zip(row, widths, strict=True)))
