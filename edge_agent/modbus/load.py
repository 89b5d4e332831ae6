"""How busy each bus will be, for `check`."""

from collections.abc import Iterator, Sequence

from edge_agent.config.sections.device import Device
from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core.text.durations import format_duration
from edge_agent.modbus.plan import plan
from edge_agent.modbus.port import stable_name
from edge_agent.modbus.transactions import line_for

REPLY_DELAY = 0.005  # assumed of a serial slave; `health` shows the real one
TCP_ROUND_TRIP = 0.001
CROWDED = 0.8


def describe_load(bus: ModbusBus, devices: Sequence[Device]) -> list[str]:
    return list(_describe(bus, devices))


def _describe(bus: ModbusBus, devices: Sequence[Device]) -> Iterator[str]:
    line = line_for(bus)
    delay = TCP_ROUND_TRIP if bus.frames == "tcp" else REPLY_DELAY
    load = rate = round_s = 0.0
    for device in devices:
        reads = [line.prepare(block.read) for block in plan(device)]
        seconds = sum(read.wire_s + line.gap + delay + 2 * device.pause for read in reads)
        load, rate, round_s = load + seconds / device.poll, rate + len(reads) / device.poll, round_s + seconds
    link = f"{bus.tcp}" if bus.frames == "tcp" else f"{bus.serial or bus.tcp}, {bus.frames.upper()} {bus.format}"
    count = f"{len(devices)} device{'s' * (len(devices) != 1)}"
    yield (
        f'bus "{bus.name}" ({link}): {count}, {rate:.4g} reads a second, '
        f"load {load:.0%} if each answers in {format_duration(delay)}"
    )
    if load > 1:
        faster = ", raise baud" * (bus.frames != "tcp")
        yield (
            f"  The poll periods cannot be met: reading every device once takes {format_duration(round_s)}. "
            f"Make them {load:.2g} times as long{faster} or split the bus."
        )
    elif load > CROWDED:
        yield "  That leaves little room: a retry or a slow device will delay other polls."
    if bus.serial and not bus.serial.exists():
        yield f"  {bus.serial} is not there now. The daemon will wait for it."
    elif bus.serial and (link_by_id := stable_name(bus.serial)):
        yield f'  {bus.serial} may change when the adapter is replugged. Write serial = "{link_by_id}".'
