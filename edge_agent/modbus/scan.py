"""Finding the slaves on a link, and the settings at which they answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from time import monotonic

from msgspec import structs

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.config.values import Duration
from edge_agent.modbus.blocking import BlockingMaster
from edge_agent.modbus.framing import Frame
from edge_agent.modbus.pdu import EXCEPTION, FROM_GATEWAY, SERVER_UNITS, Read

FIRST_FEW = 3  # ids tried at every setting before the rest are tried at any, since most devices ship as 1
LINGER = 0.7  # for the replies of slow devices
HOLDING_0, INPUT_1 = (3, 0), (4, 1)  # function and address of the probes; some devices ignore the first

OnScanProgress = Callable[[ModbusBus, int], None]


@dataclass
class FoundUnit:
    seconds: float  # how long it took to answer
    quirk: str | None = None  # how its replies break the standard
    sample: tuple[Read, int] | None = None  # a register that it has, and the word in it


@dataclass
class ScanResult:
    """What was found at one setting."""

    bus: ModbusBus
    slaves: dict[int, FoundUnit] = field(default_factory=dict)
    garbled: set[int] = field(default_factory=set)  # ids whose only replies failed their check
    echo: bool = False
    _asked: dict[tuple[int, int], tuple[Read, float]] = field(default_factory=dict)  # by unit and function

    def sweep(
        self, units: Iterable[int], probe: tuple[int, int], progress: OnScanProgress, listen: bool = False
    ) -> None:
        """Send the probe to each unit that has neither had it nor given a sample."""
        reads = [
            Read(unit, *probe, 1)
            for unit in units
            if (unit, probe[0]) not in self._asked and not (unit in self.slaves and self.slaves[unit].sample)
        ]
        while reads:
            with BlockingMaster(self.bus if listen else structs.replace(self.bus, listen=Duration(0))) as client:
                left = len(reads)
                try:
                    self._ask_all(client, reads, progress)
                except ConnectionError:  # some servers hang up after each reply, and some on an unknown unit
                    listen = False
                    if len(reads) == left:
                        reads.pop(0)
                self.echo |= client.line.echo

    def _ask_all(self, client: BlockingMaster, reads: list[Read], progress: OnScanProgress) -> None:
        unanswered = False
        while reads:
            progress(self.bus, reads[0].unit)
            answered = self._ask(client, reads[0])
            reads.pop(0)
            unanswered |= not answered
            if not answered and self.bus.frames == "tcp" and self.slaves:
                # A gateway may still be waiting for that unit. It is free once it has answered for one that is there.
                self._ask(client, Read(next(iter(self.slaves)), *HOLDING_0, 1))
        for frame in client.linger(LINGER if unanswered else 0):
            self._note(frame.unit, frame.pdu)

    def _ask(self, client: BlockingMaster, read: Read) -> bool:
        self._asked[read.unit, read.function] = read, monotonic()
        exchange = client.ask(read)
        self._asked[read.unit, read.function] = read, monotonic() - exchange.seconds
        for frame in exchange.strays + ([Frame(0, read.unit, exchange.reply)] if exchange.reply else []):
            self._note(frame.unit, frame.pdu)
        if exchange.quirk and not exchange.reply:
            self.slaves.setdefault(read.unit, FoundUnit(0.0))
        if read.unit not in self.slaves and client.line.damaged:
            self.garbled.add(read.unit)
        elif read.unit in self.slaves and exchange.quirk:
            self.slaves[read.unit].quirk, self.slaves[read.unit].seconds = exchange.quirk, 0.0
        return bool(exchange.reply or exchange.quirk)

    def _note(self, unit: int, pdu: bytes) -> None:
        refused, asked = pdu[0] & EXCEPTION, self._asked.get((unit, pdu[0] & ~EXCEPTION))
        if asked and not (refused and pdu[1] in FROM_GATEWAY):
            slave = self.slaves.setdefault(unit, FoundUnit(monotonic() - asked[1]))
            self.garbled.discard(unit)
            if not refused and len(pdu) == 4:
                slave.sample = asked[0], int.from_bytes(pdu[2:], signed=True)


def discover(settings: Sequence[ModbusBus], units: Sequence[int], progress: OnScanProgress) -> ScanResult:
    """The result at the first of `settings` at which anything answers; failing that, at the likeliest."""
    results = [ScanResult(bus) for bus in settings]
    few = units[:FIRST_FEW] if len(settings) > 1 else units
    tries = [
        (each, some, probe)
        for some, probe in ((few, HOLDING_0), (few, INPUT_1), (units, HOLDING_0))
        for each in results
    ]
    # The likeliest setting gets its full sweep before the unlikely ones get anything.
    tries.insert(min(len(results), 4), (results[0], units, HOLDING_0))
    for index, (result, some, probe) in enumerate(tries):
        result.sweep(some, probe, progress, listen=index == 0)
        if result.slaves:
            result.sweep(units, HOLDING_0, progress)
            result.sweep(units, INPUT_1, progress)
            return result
    for result in results:
        if result.bus.frames == "tcp":  # some servers answer only when they are asked as themselves
            for unit in SERVER_UNITS:
                result.sweep([unit], HOLDING_0, progress)
                if result.slaves:
                    return result
    return max(results, key=lambda result: len(result.garbled))
