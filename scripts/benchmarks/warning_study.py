"""Lead time, misses and false warnings of the built-in forecaster, beside two rules, on simulated machines.

Each machine works for 11 healthy hours, then for a healthy shift, then for a shift with a fault. It runs mixed jobs, or
levels off for hours at 64 to 68.5 °C, or runs short hard cycles that peak at 62 to 68 °C. The limit is 70 °C.
The agent has its default settings. Each rule gets the setting with the best median lead on these very shifts,
among those with no more false warnings than the agent gave.
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.rigs.cli import options
from edge_agent.backtest.replay.run import run_replay
from edge_agent.backtest.scoring.rules import SLOPE, THRESHOLD, PlainRules
from edge_agent.backtest.scoring.spans import merge
from edge_agent.backtest.scoring.warnings import Overheats
from edge_agent.config.load import build_config
from edge_agent.core.arrays import Floats
from edge_agent.simulator.plants import machine
from edge_agent.simulator.plants.disturbances import draw_fault
from edge_agent.simulator.plants.machining import Operation
from edge_agent.tables.table import Table

BEFORE_H, SHIFT_H, ROW_S, HORIZON_S, BATCH = 11, 8, 10, 600, 50
HEALTHY_S, FAULTY_S = BEFORE_H * 3600, (BEFORE_H + SHIFT_H) * 3600
CLOCK = np.arange(0.0, FAULTY_S + SHIFT_H * 3600, ROW_S)
COLUMNS = {"bearing": "°C", "rpm": "rpm", "load": "%", "ambient": "°C"}
BARE, DRIVEN, BOTH = "Early warning, no drivers", "Early warning, with drivers", "With drivers and hotter-than-load"


@dataclass(frozen=True, eq=False)
class Machine:
    cycles: bool
    values: Floats
    onset_s: float
    crossing_s: float

    def outcome(self, warnings: Floats) -> tuple[float, int]:
        """The lead of the fault's first crossing, and the number of warnings that stood in the healthy shift."""
        overheats = Overheats(np.array([[self.crossing_s, np.inf]]), CLOCK, HORIZON_S)
        lead_s = min(float(overheats.score(warnings).leads_s[0]), self.crossing_s - self.onset_s)
        return lead_s, int(((warnings[:, 1] > HEALTHY_S) & (warnings[:, 0] < FAULTY_S)).sum())


def hard_cycles(random: np.random.Generator) -> list[Operation]:
    """Batches of small parts: a burst at top speed, then the next part is loaded."""
    operations: list[Operation] = []
    while sum(operation.seconds for operation in operations) < CLOCK[-1] + 60:
        cut_s, rest_s, load = random.uniform(90, 300), random.uniform(90, 300), random.uniform(45, 70)
        for _ in range(round(random.uniform(1.5, 4) * 3600 / (cut_s + rest_s))):
            operations += [Operation(int(cut_s), 21000, load, 8), Operation(int(rest_s * random.uniform(0.9, 1.2)))]
        operations.append(Operation(int(random.integers(180, 1800))))
    return operations


def machines(first_seed: int) -> Iterator[Machine]:
    """One is passed over if its fault is too mild to reach the limit, or if it reaches the limit without it."""
    for seed in itertools.count(first_seed):
        random, work = np.random.default_rng([seed, 1]), seed % 4
        peak = (None, None, random.uniform(64, 68.5), random.uniform(62, 68))[work]
        fault = draw_fault(machine.FAULTS[seed % 3], seed, SHIFT_H)
        fault = replace(fault, onset_s=fault.onset_s + FAULTY_S)
        operations = hard_cycles(random) if work == 3 else None
        recording = machine.record(seed, BEFORE_H + 2 * SHIFT_H, [fault], peak=peak, operations=operations)
        values = np.column_stack([recording.column(name)[::ROW_S] for name in COLUMNS])
        hot = CLOCK[values[:, 0] >= machine.LIMIT]
        if len(hot) and hot[0] > fault.onset_s:
            yield Machine(work == 3, values, fault.onset_s, float(hot[0]))


def agent(batch: list[Machine], promises: list[float]) -> dict[str, list[tuple[float, int]]]:
    """Replay the machines as the devices of one gateway. `promises` collects real over stated times to the limit."""
    devices, names = [], []
    for index in range(len(batch)):
        signals = [{"name": name, "units": units} for name, units in [*COLUMNS.items(), ("bare", "°C")]]
        signals[0] |= {"high": machine.LIMIT, "drivers": [f"m{index}.{name}" for name in list(COLUMNS)[1:]]}
        signals[-1] |= {"high": machine.LIMIT}
        names += [f"m{index}.{signal['name']}" for signal in signals]
        signals = [signal | {"address": address} for address, signal in enumerate(signals)]
        devices.append({"name": f"m{index}", "bus": "none", "unit": index + 1, "signal": signals})
    document = {"gateway": {"name": "study"}, "bus": [{"name": "none", "tcp": "localhost:502"}], "device": devices}
    values = np.hstack([each.values[:, [0, 1, 2, 3, 0]] for each in batch])
    replay = run_replay(build_config(document, Path("study.toml")), Table(tuple(names), values, CLOCK, ROW_S))
    outcomes = defaultdict(list)
    for index, each in enumerate(batch):
        early, hotter = (replay.log.active(f"m{index}.bearing", kind) for kind in ("early-warning", "hotter-than-load"))
        outcomes[BARE].append(each.outcome(replay.log.active(f"m{index}.bare", "early-warning")))
        outcomes[DRIVEN].append(each.outcome(early))
        outcomes[BOTH].append(each.outcome(merge(np.vstack([early, hotter]))))
        for start, end in early.tolist():
            if start < each.crossing_s <= end:
                stated_s = replay.log.stated[f"m{index}.bearing"][start].time_to_limit_s
                promises += [(each.crossing_s - start) / stated_s] if stated_s else []
    return outcomes


def rules(each: Machine) -> Iterator[tuple[tuple[str, str], tuple[float, int]]]:
    rule = PlainRules(CLOCK, machine.LIMIT - each.values[:, 0], HORIZON_S)
    for margin in np.arange(0, 12, 0.1).tolist():
        yield (THRESHOLD, f"{machine.LIMIT - margin:.1f} °C"), each.outcome(rule.threshold(margin))
    for setting, warnings in rule.slope_sweep():
        yield (SLOPE, setting), each.outcome(warnings)


def report(ours: dict[str, Floats], theirs: dict[tuple[str, str], Floats]) -> None:
    def figures(outcomes: Floats) -> tuple[float, float, int, int]:
        leads, false = outcomes.T
        return float(np.median(leads)) / 60, float(np.percentile(leads, 10)) / 60, int(sum(leads == 0)), int(sum(false))

    def show(name: str, outcomes: Floats) -> None:
        print("{:72}{:8.1f}{:8.1f}{:8}{:8}".format(name, *figures(outcomes)))

    print(f"{'Lead in minutes':72}{'median':>8}{'10th %':>8}{'missed':>8}{'false':>8}")
    tried = {key: figures(outcomes) for key, outcomes in theirs.items()}
    for name, outcomes in ours.items():
        show(name, outcomes)
        allowed = [key for key in tried if tried[key][3] <= figures(outcomes)[3]]
        for rule in (THRESHOLD, SLOPE):
            best = max((key for key in allowed if key[0] == rule), key=lambda key: tried[key][:2])
            show(f"  {rule}: {best[1]}", theirs[best])


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--machines", type=int, default=200, help="each gives one healthy shift and one fault")
    parser.add_argument("--seed", type=int, default=0, help="the first; the agent was designed on 5000 and up")
    args = parser.parse_args()
    every = list(itertools.islice(machines(args.seed), args.machines))
    ours, theirs, promises = defaultdict(list), defaultdict(list), []
    for start in range(0, len(every), BATCH):
        for name, outcomes in agent(every[start : start + BATCH], promises).items():
            ours[name] += outcomes
        print(f"{len(ours[BARE])} of {len(every)}", file=sys.stderr)
    for key, outcome in itertools.chain.from_iterable(map(rules, every)):
        theirs[key].append(outcome)
    cycles = np.array([each.cycles for each in every])
    for title, chosen in (("All", np.ones_like(cycles)), ("Without the hard cycles", ~cycles)):
        print(f"\n{title}: {chosen.sum()} faults and as many healthy shifts")
        report(*({key: np.array(each)[chosen] for key, each in found.items()} for found in (ours, theirs)))
    quartiles = ", ".join(f"{ratio:.2f}" for ratio in np.percentile(promises, [25, 50, 75]))
    print(f"\nReal over stated time to the limit, as each true warning was raised (quartiles): {quartiles}")
