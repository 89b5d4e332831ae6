"""What a five-axis machine is asked to do: jobs that repeat a part programme, with idle time between them."""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats


class Operation(NamedTuple):
    seconds: int
    rpm: float = 0
    load: float = 0  # percent of the spindle's rated torque
    feed: float = 0  # m/min


# The least and the most of each quantity.
_CUTS = (
    (Operation(60, 3500, 50, 2), Operation(600, 9000, 90, 6)),  # roughing
    (Operation(60, 8000, 25, 3), Operation(600, 14000, 55, 9)),  # semi-finishing
    (Operation(120, 12000, 8, 4), Operation(1500, 18000, 28, 12)),  # finishing
    (Operation(20, 1500, 15, 0.3), Operation(180, 6000, 50, 1.5)),  # drilling and tapping
)


def mixed_jobs(seconds: int, random: np.random.Generator) -> list[Operation]:
    """At least `seconds` of ordinary work."""
    operations = [Operation(int(random.integers(30, 600)))]
    while (seconds := seconds - _add_job(operations, random)) > 0:
        pass
    return operations


def long_finishing(seconds: int, random: np.random.Generator) -> list[Operation]:
    """Ordinary work that gives way, for hours at a time, to the finishing of one large die at top speed."""
    operations: list[Operation] = []
    while seconds > 0:
        lead_in = mixed_jobs(1, random)[: random.integers(1, 8)]
        die = Operation(int(random.uniform(1.5, 3.5) * 3600), 19000, random.uniform(20, 35), random.uniform(6, 12))
        block = [*lead_in, die, Operation(int(random.integers(600, 2400))), *mixed_jobs(3600, random)]
        operations += block
        seconds -= sum(operation.seconds for operation in block)
    return operations


def long_cuts(seconds: int, random: np.random.Generator) -> list[Operation]:
    """Large parts, each milled from the solid in one steady cut. The faster the spindle, the less torque it has."""
    operations: list[Operation] = []
    while sum(operation.seconds for operation in operations) < seconds:
        rpm = round(random.uniform(10000, 17000), -2)
        load = random.uniform(0.4, 1) * min(65 * (14000 / rpm) ** 3, 80)
        cut = Operation(int(random.integers(2400, 10800)), rpm, load, random.uniform(4, 10))
        operations += [cut, Operation(int(random.integers(120, 900)))]
    return operations


def _add_job(operations: list[Operation], random: np.random.Generator) -> int:
    """Append a batch of one part and the setting-up after it; return how long they take."""
    programme = []
    for cut in random.choice(len(_CUTS), random.integers(2, 6), p=(0.25, 0.25, 0.35, 0.15)):
        seconds, rpm, load, feed = random.uniform(*_CUTS[cut])
        tool_change = Operation(int(random.integers(6, 15)), feed=15)
        programme += [Operation(int(seconds), round(rpm, -2), load, feed), tool_change]
    parts = max(1, round(random.uniform(1800, 9000) / sum(operation.seconds for operation in programme)))
    job = []
    for _ in range(parts):
        waits_for_operator = random.uniform() < 0.1
        job += [
            *programme,
            Operation(int(random.integers(300, 1200) if waits_for_operator else random.integers(20, 90))),
        ]
    job.append(Operation(int(random.integers(180, 1800))))
    operations += job
    return sum(operation.seconds for operation in job)


def each_second(
    operations: list[Operation], seconds: int, random: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Speed, load and feed. The speed is held; the load follows the cutter in and out of the stock."""
    table = np.array(operations, dtype=float)
    rpm, load, feed = np.repeat(table[:, 1:], table[:, 0].astype(int), axis=0)[:seconds].T
    corners = np.arange(0, seconds + 7, 7)
    engagement = np.interp(np.arange(seconds), corners, random.normal(1, 0.12, len(corners)))
    return rpm, load * engagement, feed * (2 - engagement)
