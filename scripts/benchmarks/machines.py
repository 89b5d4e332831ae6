"""The untrained warnings and forecasts on recordings of real machines, beside the two plain rules.

DATA holds a folder for each machine, with recording.csv and a case.toml (period_s, horizon_s, watched, drivers).
Each watched temperature gets three limits: its 90th, 95th and 99th percentiles. No machine counts for more than 50
crossings. Each rule has one setting for all machines, the best for each figure, chosen with hindsight.
"""

import itertools
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rigs.cli import options
from edge_agent.backtest.feed import DEVICE, offline_config
from edge_agent.backtest.replay.run import run_replay
from edge_agent.backtest.scoring import rules
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.scoring.warnings import WarningScore
from edge_agent.core.events import Forecast
from edge_agent.tables.read import read_table
from edge_agent.tables.table import Table

PERCENTILES, MOST_CROSSINGS = (90, 95, 99), 50
Signals = list[tuple[str, ScoredSignal]]


def replay(folder: Path) -> Iterator[tuple[ScoredSignal, dict[str, float]]]:
    """Each signal, with its forecast's error at the horizon over that of "no change", and its band's coverage."""
    case, table = tomllib.loads((folder / "case.toml").read_text()), read_table([folder / "recording.csv"])
    signals, columns = (
        [{"name": name, "units": units} for name, units in case["drivers"].items()],
        list(case["drivers"]),
    )
    for name, percentile in itertools.product(case["watched"], PERCENTILES):
        high, drivers = (
            round(np.nanpercentile(table.column(name), percentile), 1),
            [f"{DEVICE}.{each}" for each in case["drivers"]],
        )
        signals.append({"name": f"{name}_{percentile}", "units": "°C", "high": float(high), "drivers": drivers})
        columns.append(name)
    config = offline_config(signals, case["period_s"], folder.name, warnings={"horizon": f"{case['horizon_s']}s"})
    values, events = np.column_stack([table.column(name) for name in columns]), []
    table = Table(tuple(each["name"] for each in signals), values, table.times, table.period_s)
    run = run_replay(config, table, events.extend)
    for name in run.risks:
        made = [each for each in events if isinstance(each, Forecast) and each.signal == name and each.value]
        times, value, low, high = np.array(
            [(each.time.timestamp(), each.value[-1], each.low[-1], each.high[-1]) for each in made]
        ).T
        readings = pd.Series(run.columns[name], table.times)
        now, truth = (readings.reindex(times + ahead_s).to_numpy() for ahead_s in (0, case["horizon_s"]))
        known = np.isfinite(now + truth)
        error = np.abs(truth - value)[known].mean() / np.abs(truth - now)[known].mean()
        yield run.scored(name), {"error": error, "coverage": ((low <= truth) & (truth <= high))[known].mean()}


def tabulate(signals: Signals, score: Callable[[ScoredSignal], WarningScore]) -> pd.DataFrame:
    scores = [score(signal) for _, signal in signals]
    counts = [(each.crossings, each.caught, each.caught_early, each.false_count) for each in scores]
    table = (
        pd.DataFrame(counts, columns=["crossings", "caught", "early", "false"])
        .groupby([name for name, _ in signals])
        .sum()
    )
    table.loc["all"] = table.mul(MOST_CROSSINGS / table["crossings"].clip(lower=MOST_CROSSINGS), axis=0).sum()
    f1, early_f1 = (
        2 * table[hits] / (table[hits] + table["crossings"] + table["false"]) for hits in ("caught", "early")
    )
    return table.assign(f1=f1, early_f1=early_f1)


def best_rules(signals: Signals) -> Iterator[tuple[str, pd.Series]]:
    plain = {each: rules.PlainRules(each.at, each.distance, each.overheats.horizon_s) for _, each in signals}
    sweeps = {
        rules.THRESHOLD: (rules.PlainRules.threshold_rule, [rules.MARGINS]),
        rules.SLOPE: (rules.PlainRules.slope_rule, [rules.WINDOWS, rules.REACHES]),
    }
    for name, (rule, choices) in sweeps.items():
        tables = [
            tabulate(
                signals, lambda each, rule=rule, setting=setting: each.overheats.score(rule(plain[each], *setting))
            )
            for setting in itertools.product(*choices, rules.OFF_DELAYS)
        ]
        yield name, pd.DataFrame(table.loc["all", ["f1", "early_f1"]] for table in tables).max()


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("data", type=Path)
    found = [
        (case.parent.name, *each)
        for case in sorted(parser.parse_args().data.glob("*/case.toml"))
        for each in replay(case.parent)
    ]
    signals = [(name, signal) for name, signal, _ in found]
    forecasts = pd.DataFrame(figures for *_, figures in found).groupby([name for name, _ in signals]).mean()
    forecasts.loc["all"] = forecasts.mean()
    print(tabulate(signals, lambda each: each.score).join(forecasts).round(2).to_string())
    for name, best in best_rules(signals):
        print(f"{name}: F1 {best['f1']:.2f}, early F1 {best['early_f1']:.2f}")
