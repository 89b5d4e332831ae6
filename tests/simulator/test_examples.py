"""Each config in models/ against its plant, on data that its model has not seen."""

import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edge_agent.backtest.feed import feed
from edge_agent.config.load import load_config
from edge_agent.core.events import Alarm, Estimate, Forecast
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.simulator.agent_config import agent_config
from edge_agent.simulator.plants.catalog import PLANTS
from edge_agent.simulator.playback import Playback
from edge_agent.tables.table import Table

MODELS = Path(__file__).parents[2] / "models"
EXAMPLES = sorted(MODELS.glob("*.toml"))
POLLS = 3000


def plant_of(example):
    """The plant and its speed, from the command at the top of the file."""
    command = next(line for line in example.read_text().splitlines() if "edge-agent simulate" in line)
    name, *options = shlex.split(command)[3:]
    return name, float(options[options.index("--speed") + 1]) if "--speed" in options else 1


def test_every_model_has_an_example():
    folders = {path.parent.name for path in MODELS.glob("*/manifest.json")}
    assert {example.stem for example in EXAMPLES} == folders
    assert folders >= {"machine-lstm", "machine-bp", "mould-lstm", "mould-bp"}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.stem)
def test_an_example_reads_its_plant_and_follows_it(example):
    name, speed = plant_of(example)
    recording = PLANTS[name].record(0, min(POLLS * speed / 3600, 6), ())
    served = tomllib.loads(agent_config(Playback(recording), {"name": name}, {}, poll_s=1))
    assert tomllib.loads(example.read_text())["device"] == served["device"]

    polls = np.arange(0, recording.length_s / speed)
    rows = np.searchsorted(recording.seconds, polls * speed, "right") - 1
    held = pd.DataFrame(recording.values).ffill().to_numpy()  # a register keeps the last lab value
    table = Table(recording.names, held[rows], polls, 1)
    columns = {f"{each.device}.{each.name}": table.column(each.name) for each in recording.instruments}
    errors = {}
    for poll, _, _, events in feed(Pipeline(load_config(example)), table, columns):
        for event in events:
            assert not (isinstance(event, Alarm) and event.kind in ("sensor", "model", "overheat"))
            if isinstance(event, Forecast | Estimate) and event.model == example.stem and event.value:
                target = event.target if isinstance(event, Estimate) else event.signal.partition(".")[2]
                value = event.value if isinstance(event, Estimate) else event.value[0]
                errors.setdefault(target, []).append(abs(value / recording.truth[target][rows[poll]] - 1))
    assert errors
    for shares in errors.values():
        assert len(shares) > 40
        assert np.median(shares) < 0.1
