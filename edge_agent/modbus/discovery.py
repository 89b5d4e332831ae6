"""Finding the slaves on a link, and the settings at which they answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from time import monotonic

from msgspec import structs

from edge_agent.config.fieldbus import Bus
from edge_agent.config.values import Duration
from edge_agent.modbus.client import Client
from edge_agent.modbus.framing import Frame
from edge_agent.modbus.pdu import EXCEPTION, NO_PATH, NO_TARGET, Read

FIRST_FEW = 3  # ids tried at every setting before the rest are tried at any, since most devices ship as 1
LINGER = 0.7  # for the replies of slow devices
HOLDING_0, INPUT_1 = (3, 0), (4, 1)  # function and address of the probes; some devices ignore the first

Progress = Callable[[Bus, int], None]


@dataclass
class Slave:
    seconds: float  # how long it took to answer
    sample: tuple[Read, int] | None = None  # a register that it has, and the word in it


@dataclass
class Survey:
    """What was found at one setting."""

    bus: Bus
    slaves: dict[int, Slave] = field(default_factory=dict)
    garbled: set[int] = field(default_factory=set)  # ids whose only replies failed their check
    echo: bool = False
    _asked: dict[tuple[int, int], tuple[Read, float]] = field(default_factory=dict)  # by unit and function

    def sweep(self, units: Iterable[int], probe: tuple[int, int], progress: Progress, listen: bool = False) -> None:
        """Send the probe to each unit that has neither had it nor given a sample."""
        reads = [
            Read(unit, *probe, 1)
            for unit in units
            if (unit, probe[0]) not in self._asked and not (unit in self.slaves and self.slaves[unit].sample)
        ]
        while reads:
            with Client(self.bus if listen else structs.replace(self.bus, listen=Duration(0))) as client:
                try:
                    self._ask_all(client, reads, progress)
                except ConnectionError:  # some servers hang up on an unknown unit, or on the wrong framing
                    listen = False
                self.echo |= client.line.echo

    def _ask_all(self, client: Client, reads: list[Read], progress: Progress) -> None:
        unanswered = False
        while reads:
            read = reads.pop(0)
            progress(self.bus, read.unit)
            exchange = client.ask(read)
            self._asked[read.unit, read.function] = read, monotonic() - exchange.seconds
            for frame in exchange.strays + ([Frame(0, read.unit, exchange.reply)] if exchange.reply else []):
                self._note(frame.unit, frame.pdu)
            unanswered |= exchange.reply is None
            if client.line.damaged and read.unit not in self.slaves:
                self.garbled.add(read.unit)
        for frame in client.linger(LINGER if unanswered else 0):
            self._note(frame.unit, frame.pdu)

    def _note(self, unit: int, pdu: bytes) -> None:
        refused, asked = pdu[0] & EXCEPTION, self._asked.get((unit, pdu[0] & ~EXCEPTION))
        if asked and not (refused and pdu[1] in (NO_PATH, NO_TARGET)):
            slave = self.slaves.setdefault(unit, Slave(monotonic() - asked[1]))
            self.garbled.discard(unit)
            if not refused and len(pdu) == 4:
                slave.sample = asked[0], int.from_bytes(pdu[2:], signed=True)


def discover(settings: Sequence[Bus], units: Sequence[int], progress: Progress) -> Survey:
    """The survey at the first of `settings` at which anything answers; failing that, at the likeliest."""
    surveys = [Survey(bus) for bus in settings]
    few = units[:FIRST_FEW] if len(settings) > 1 else units
    tries = [
        (each, some, probe)
        for some, probe in ((few, HOLDING_0), (few, INPUT_1), (units, HOLDING_0))
        for each in surveys
    ]
    # The likeliest setting gets its full sweep before the unlikely ones get anything.
    tries.insert(min(len(surveys), 4), (surveys[0], units, HOLDING_0))
    for index, (survey, some, probe) in enumerate(tries):
        survey.sweep(some, probe, progress, listen=index == 0)
        if survey.slaves:
            survey.sweep(units, HOLDING_0, progress)
            survey.sweep(units, INPUT_1, progress)
            return survey
    return max(surveys, key=lambda survey: len(survey.garbled))
