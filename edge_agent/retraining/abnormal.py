"""When a signal ran hotter than its healthy baseline explains, whether or not that raised an alarm.

The history is replayed through the gateway's own baselines, at the highest sensitivity. That also finds a fault that
was too small for an alarm, that was suppressed, or that came before the signal was given its drivers.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from edge_agent.backtest.feed import feed
from edge_agent.backtest.scoring.event_log import EventLog
from edge_agent.backtest.scoring.spans import within
from edge_agent.config.load import build_config
from edge_agent.config.sections.warnings import MOST_DRIVERS
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import HOTTER
from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.events import Alarm
from edge_agent.core.manifest import Manifest
from edge_agent.daemon.saved_state import restore_state
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.predictors.prediction import BUILTIN
from edge_agent.retraining.faults import states_at
from edge_agent.retraining.recording import read_signals
from edge_agent.store.reading.history import HistoryReader
from edge_agent.tables.table import Table

LEAD_S = 3600  # a fault is older than its discovery
RECIPE = "recipe-in-force"


def find_abnormal(config: Config, manifest: Manifest, signals: Sequence[str], times: Floats) -> Mask:
    """`signals` are the model's columns. A forecast signal with no drivers is judged by the model's first inputs."""
    abnormal, targets = np.zeros(len(times), bool), signals[: len(manifest.targets) * bool(manifest.steps)]
    for signal in signals if len(times) else ():
        drivers = config.signals[signal].drivers
        if not drivers and signal in targets:
            drivers = tuple(signals[len(targets) :][:MOST_DRIVERS])
        if drivers and math.isfinite(_highest_limit(config, signal)):
            # The longest step at which the baseline keeps its meaning.
            step_s = max(config.device_of(signal).poll, config.horizon_of(signal) / 10)
            table = read_signals(config, step_s, [signal, *drivers], times[0])
            abnormal |= within(_hot_spans(config, table) - (LEAD_S, 0), times) if len(table.times) else False
    return abnormal


def _hot_spans(config: Config, table: Table) -> Floats:
    """Of the first column, whose drivers are the others."""
    signal, log = table.names[0], EventLog()
    recipes, off = states_at(config.gateway.state_dir, signal, table.times)
    names = sorted(set(filter(None, recipes)))
    columns = {name: np.where(off, np.nan, table.column(name)) for name in table.names}
    columns[f"{RECIPE}.number"] = np.array([names.index(name) if name else -1 for name in recipes], float)
    pipeline = Pipeline(_plant(config, table, names))
    if saved := HistoryReader(config.gateway.state_dir).saved_state():
        restore_state(pipeline, saved, only=BUILTIN)
    for row, _, _, events in feed(pipeline, table, columns):
        for event in events:
            if isinstance(event, Alarm):
                log.add(event, table.times[row])
    return log.active(signal, HOTTER)


def _plant(config: Config, table: Table, recipes: list[str]) -> Config:
    """Only these signals, under their own names, so that the saved baseline is found. Its bus is never opened."""
    watched, *drivers = table.names
    high = _highest_limit(config, watched)
    judged = {"high": high, "drivers": drivers, "horizon": f"{config.horizon_of(watched):f}s"}
    devices: dict[str, list[dict[str, Any]]] = {RECIPE: [{"name": "number", "address": 0}]}
    for address, name in enumerate(table.names):
        device, _, short = name.partition(".")
        signal = {"name": short, "address": address, "units": config.signals[name].units, "probe_checks": False}
        devices.setdefault(device, []).append(signal | judged if name == watched else signal)
    document = {
        "gateway": {"name": config.gateway.name},
        "warnings": {"sensitivity": 1},
        "bus": [{"name": "none", "tcp": "localhost:502"}],
        "device": [
            {"name": name, "bus": "none", "unit": unit, "poll": f"{table.period_s:f}s", "signal": signals}
            for unit, (name, signals) in enumerate(devices.items(), 1)
        ],
        "recipe": [
            {
                "name": name,
                "when": {"signal": f"{RECIPE}.number", "equals": number},
                "limits": {watched: {"high": high}},
            }
            for number, name in enumerate(recipes)
        ],
    }
    return build_config(document, config.file)


def _highest_limit(config: Config, signal: str) -> float:
    own = config.signals[signal]
    ceilings = [
        own.ceiling,
        *(each.limits[signal].over(own).ceiling for each in config.recipe if signal in each.limits),
    ]
    return max(filter(math.isfinite, ceilings), default=math.inf)
