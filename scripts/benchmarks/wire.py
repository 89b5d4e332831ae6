"""An emulated RS485 line: how much of the wire reaches MQTT, and whether faulty slaves cause a wrong value."""

import inspect
import random
from collections.abc import Callable, Sequence
from functools import partial

from benchmarks.rigs.cli import Figures, add_scenarios, options, show
from benchmarks.rigs.fieldbus import Faults, RtuLine
from benchmarks.rigs.gateway import BLOCK, TRACED, Run, add_agent


def line_rate(
    command: list[str], baud: int, dead: Sequence[int] = (), slaves: int = 16, seconds: float = 10
) -> Figures:
    """Poll flat out: the share of the wire's capacity that reaches the healthy slaves' topics."""
    bus = RtuLine(range(1, slaves + 1), baud)
    bus.faults.update(dict.fromkeys(dead, Faults(dead=True)))
    with Run(command, bus, poll_ms=20) as run:
        start = run.wait(15 if dead else 2)
        end = run.wait(seconds)
        run.wait(1)
    share = len(run.delivered(start, end)) / TRACED * bus.wire_time(BLOCK) / (end - start)
    heard = len({unit for unit, *_ in run.delivered(start, end)})
    short = bus.stats["short_gaps"] / bus.stats["transactions"]
    return {"wire_share": share, "unheard": slaves - len(dead) - heard, "short_gap_share": short, "wrong": run.wrong}


def faulty(command: list[str], faults: dict[int, Faults], baud: int = 19200, seconds: float = 12) -> Figures:
    """Four slaves with two blocks of one size each, misbehaving."""
    bus = RtuLine(range(1, 5), baud)
    with Run(command, bus, poll_ms=500, blocks=(0, 200)) as run:
        start = run.wait(1.5)
        bus.faults.update(faults)
        end = run.wait(seconds)
        run.wait(1)
    units = [unit for unit, *_ in run.delivered(start, end)]
    shares = {unit: units.count(unit) / (4 * TRACED * (end - start)) for unit in bus.faults}
    worst = min(share for unit, share in shares.items() if not bus.faults[unit].dead)
    return {"good_share": sum(shares.values()) / 4, "worst_unit_share": worst, "wrong": run.wrong}


def mixed(command: list[str], baud: int = 9600, seed: int = 1) -> Figures:
    """Each of the four slaves has its own random mixture of faults."""
    chance = random.Random(seed)
    odds = {"queued": 0.5, "bad_crc": 0.2, "truncate": 0.1, "garbage": 0.4, "echo": 0.4, "split": 0.3}
    faults = {
        unit: Faults(
            late=chance.choice((0, 0.19, 0.25, 0.45, 0.85)),
            every=chance.randint(4, 11),
            **{name: chance.random() < odd for name, odd in odds.items()},
        )
        for unit in range(1, 5)
    }
    return faulty(command, faults, baud)


def revival(command: list[str]) -> Figures:
    """One slave of four is dead for 25 s: how long until it is read again."""
    bus = RtuLine(range(1, 5))
    bus.faults[2] = Faults(dead=True)
    with Run(command, bus, poll_ms=500) as run:
        alive = run.wait(25)
        bus.faults[2] = Faults()
        run.wait(15)
    heard = [at - alive for (unit, *_), at in run.arrived.items() if unit == 2]
    return {"revived_s": min(heard, default=15), "wrong": run.wrong}


SCENARIOS: dict[str, Callable[..., Figures]] = {
    "rtu-19200": partial(line_rate, baud=19200),
    "rtu-115200": partial(line_rate, baud=115200),
    "dead": partial(line_rate, baud=19200, dead=(3, 7, 11, 15), seconds=20),
    "late": partial(faulty, faults={2: Faults(late=0.25, every=5)}),
    "very-late": partial(faulty, faults={2: Faults(late=0.85, every=5)}),
    "queued": partial(faulty, faults={2: Faults(late=0.25, every=5, queued=True)}),
    "revival": revival,
    "echo": partial(faulty, faults=dict.fromkeys(range(1, 5), Faults(echo=True))),
    "garbage": partial(faulty, faults=dict.fromkeys(range(1, 5), Faults(garbage=True))),
    "split": partial(faulty, faults=dict.fromkeys(range(1, 5), Faults(split=True))),
    "crc": partial(faulty, faults={2: Faults(bad_crc=True, every=5)}),
    "mixed": mixed,
}


def main() -> None:
    parser = options(__doc__)
    add_scenarios(parser, SCENARIOS)
    add_agent(parser)
    parser.add_argument("--baud", type=int, help="another speed")
    parser.add_argument("--seconds", type=float, help="another time to measure for")
    parser.add_argument("--seed", type=int, help="another mixture for `mixed`")
    args = parser.parse_args()
    for name in args.scenarios:
        takes = inspect.signature(SCENARIOS[name]).parameters
        given = {key: value for key, value in vars(args).items() if key in takes and value is not None}
        show(name, SCENARIOS[name](args.agent, **given))
