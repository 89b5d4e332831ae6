"""The options by which `scan` and `read` name a link. They mirror the keys of `[[bus]]`."""

import argparse
from pathlib import Path
from typing import Any, get_args

import msgspec

from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.sections.modbus import FramingName, ModbusBus, Parity
from edge_agent.config.values import Endpoint
from edge_agent.core.errors import UserError

_KEYS = ("serial", "tcp", "framing", "baud", "parity", "data_bits", "stop_bits", "rs485", "timeout", "listen")


def add_line_options(parser: argparse.ArgumentParser, link: Any, timeout: str) -> None:
    """`link` is the parser's group of options, of which exactly one names the link."""
    link.add_argument("--serial", metavar="PATH", help="a serial port, best by its name in /dev/serial/by-id")
    link.add_argument("--tcp", metavar="HOST:PORT", help="a Modbus TCP device or a serial converter")
    parser.add_argument("--framing", choices=get_args(FramingName), help="rtu with --tcp is RTU over TCP")
    parser.add_argument("--baud", type=int)
    parser.add_argument("--parity", choices=get_args(Parity))
    parser.add_argument("--data-bits", type=int, choices=(7, 8))
    parser.add_argument("--stop-bits", type=int, choices=(1, 2))
    parser.add_argument("--rs485", action="store_const", const=True, help="let the kernel switch direction with RTS")
    parser.add_argument("--timeout", default=timeout, metavar="TIME", help=f"for each reply (default: {timeout})")
    parser.add_argument("--listen", metavar="TIME", help="for another master, before sending (default: 1.2s)")


def given_keys(args: argparse.Namespace) -> dict[str, Any]:
    return {key: value for key in _KEYS if (value := getattr(args, key)) is not None}


def make_bus(keys: dict[str, Any]) -> ModbusBus:
    return convert_bus(keys, ModbusBus)


def convert_bus[B: BaseBus](keys: dict[str, Any], settings: type[B]) -> B:
    def decode(kind: Any, value: str) -> object:
        return Path(value).absolute() if kind is Path else kind.parse(value)

    try:
        return msgspec.convert({"name": "line", **keys}, settings, dec_hook=decode)
    except msgspec.ValidationError as error:
        text, _, key = str(error).partition(" - at `$.")
        cause, _, cure = text.rpartition(". ")
        place = "--" + key.strip("`").replace("_", "-") if key else "the link's options"
        if not cause:
            cause, cure = "it is out of bounds", text.replace("Expected `int`", "Give a number")
        raise UserError(place, cause, cure) from None


def listen_address(option: str, text: str) -> tuple[str, int]:
    if text == "0":
        return "127.0.0.1", 0
    try:
        return Endpoint.parse(f"127.0.0.1:{text}" if text.isdecimal() else text)
    except ValueError:
        raise UserError(option, f'"{text}" is not a port', "Write 5020, or 127.0.0.1:5020") from None
