"""`edge-agent scan` on a Modbus link."""

import argparse
import itertools
import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

from edge_agent.cli.options.line import given_keys, make_bus
from edge_agent.config.profiles import shipped_profiles
from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core.errors import UserError
from edge_agent.modbus.port import is_pseudo_terminal, stable_name
from edge_agent.modbus.scan import FoundUnit, ScanResult, discover

BAUDS = (19200, 9600, 38400, 115200, 4800, 57600, 2400, 1200)  # likeliest first


def scan_modbus(args: argparse.Namespace, head: str) -> int:
    units = _parse_units(args.units)
    result = discover(_settings(given_keys(args)), units, _show_progress)
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr)
    if args.json:
        print(json.dumps(_as_json(result)))
    elif result.slaves:
        print("\n".join(_as_config(result, len(units), head)))
    if not result.slaves:
        serial = "Check power and that A and B are not swapped, " if result.bus.serial else "Check the port, "
        cure = f"{serial}or try --units 1-247 and --timeout 1s."
        print(f"edge-agent: no slave answered among units {args.units}.", *_notes(result), cure, file=sys.stderr)
    return 0 if result.slaves else 1


def _parse_units(text: str) -> list[int]:
    units: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,3})(?:\s*-\s*(\d{1,3}))?\s*", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= 255:
            raise UserError(
                "--units", f'"{part}" is not an id or a range of ids up to 255', "Write it as 1-32 or 1,5,9"
            )
        units.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(units)


def _settings(given: dict[str, Any]) -> list[ModbusBus]:
    """Every setting that agrees with what the user gave, likeliest first."""
    bus = make_bus(given)
    guesses: list[dict[str, Any]] = [{}, {"framing": "rtu"}]
    if bus.serial:
        parities = ("none",) if is_pseudo_terminal(bus.serial) else ("none", "even", "odd")
        pairs = sorted(
            itertools.product(BAUDS, parities), key=lambda pair: pair[0] not in BAUDS[:2] or pair[1] == "odd"
        )
        guesses = [{"baud": baud, "parity": parity} for baud, parity in pairs]
        if given.get("framing", "ascii") == "ascii":
            formats = [{"data_bits": 7, "parity": "even"}] * ("even" in parities) + [{}]
            guesses += [{"framing": "ascii", "baud": baud, **form} for baud in BAUDS[:2] for form in formats]
    return list(dict.fromkeys(make_bus(guess | given) for guess in guesses))


def _describe(bus: ModbusBus) -> str:
    if bus.serial:
        return f"Modbus {bus.frames.upper()} at {bus.format}"
    return "Modbus TCP" if bus.frames == "tcp" else f"{bus.frames.upper()} over TCP"


def _show_progress(bus: ModbusBus, unit: int) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[KTrying {_describe(bus)}, unit {unit}", end="", file=sys.stderr, flush=True)


def _notes(result: ScanResult) -> Iterator[str]:
    if result.echo:
        yield "The adapter hears its own requests (echo). That needs no setting."
    for unit, found in sorted(result.slaves.items()):
        if found.quirk:
            yield f"Replies from unit {unit} break the standard: {found.quirk}."
    if result.garbled:
        ids = ", ".join(map(str, sorted(result.garbled)))
        yield f"Replies from unit {ids} were damaged: look for two devices with one id, or a missing terminator."


def _as_json(result: ScanResult) -> dict[str, Any]:
    bus = result.bus
    found = {"units": sorted(result.slaves), "echo": result.echo, "garbled": sorted(result.garbled)}
    keys = ("baud", "data_bits", "parity", "stop_bits") if bus.serial else ()
    settings = {"framing": bus.frames} | {key: getattr(bus, key) for key in keys}
    return found | (settings if result.slaves else {})


def _as_config(result: ScanResult, asked: int, head: str) -> Iterator[str]:
    bus, slaves = result.bus, dict(sorted(result.slaves.items()))
    yield f"# Found unit{'s' * (len(slaves) > 1)} {', '.join(map(str, slaves))}: {_describe(bus)}."
    yield from (f"# {note}" for note in _notes(result))
    if bus.tcp and len(slaves) == asked > 8:
        yield "# Every id answered. If this is one device that ignores the id, keep only the first."
    yield "# Name each device and its signals from its manual, or replace them with a profile:"
    yield f"# {', '.join(shipped_profiles())}."
    yield f'{head}\n[[bus]]\nname = "line"'
    if bus.serial:
        yield f"serial = {json.dumps(str(stable_name(bus.serial) or bus.serial), ensure_ascii=False)}"
    else:
        yield f'tcp = "{bus.tcp}"'
    if bus.serial or bus.frames != "tcp":
        yield f'framing = "{bus.frames}"\nbaud = {bus.baud}\nparity = "{bus.parity}"'
        unusual = {"data_bits": bus.data_bits == 7, "stop_bits": bus.stop_bits == 2, "rs485": bus.rs485}
        yield from (f"{key} = {json.dumps(getattr(bus, key))}" for key, needed in unusual.items() if needed)
    for unit, slave in slaves.items():
        yield from _device_config(unit, slave)


def _device_config(unit: int, slave: FoundUnit) -> Iterator[str]:
    yield f'\n[[device]]\nname = "unit{unit}"\nbus = "line"\nunit = {unit}\npoll = "1s"'
    if slave.seconds > 0.15:
        yield f'timeout = "{math.ceil(15 * slave.seconds) * 100}ms"  # it took {slave.seconds * 1000:.0f} ms to answer'
    yield '\n[[device.signal]]\nname = "value"'
    if slave.sample:
        read, word = slave.sample
        yield f'table = "{"holding" if read.function == 3 else "input"}"\naddress = {read.address}  # holds {word} now'
    else:
        yield "address = 0  # the device refused this address: take one from its manual"
