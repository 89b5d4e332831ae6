import os
import tomllib

import numpy as np
import pytest

from edge_agent.cli.main import main
from tests.support import stored_history
from tests.support.configs import config_from
from tests.support.models import table_of, write_csv
from tests.support.rigs.builtin import device, lag, sensed

ROWS = 2400
RANDOM = np.random.default_rng(4)
LOAD, OTHER = (RANDOM.choice([0, 40, 70, 100.0], ROWS // 50).repeat(50) for _ in range(2))
HEAT = sensed(lag(30 + 0.3 * LOAD, 30))  # up to 60, with a time constant of five minutes


@pytest.fixture
def suggest(tmp_path, capsys):
    def run(*options, **columns):
        assert main(["suggest", str(write_csv(tmp_path / "d.csv", table_of(**columns))), *options]) == 0
        text = capsys.readouterr().out
        signals = [signal for each in tomllib.loads(text).get("device", []) for signal in each["signal"]]
        return " ".join(text.replace("#", "").split()), {signal.pop("name"): signal for signal in signals}

    return run


def test_a_temperature_gets_limits_a_horizon_and_its_true_drivers(suggest):
    columns = {"bearing [°C]": HEAT, "housing [°C]": sensed(lag(HEAT, 9)), "ambient [°C]": sensed(np.full(ROWS, 20))}
    text, signals = suggest(**columns, load=LOAD, other=OTHER, parts=np.arange(ROWS) // 9, door=OTHER > 50)
    assert signals.keys() == {"bearing", "housing"}
    assert HEAT.max() < signals["bearing"]["high"] < signals["bearing"]["high_high"] <= 70
    assert signals["bearing"]["horizon"] in ("5m", "10m")
    assert signals["bearing"]["drivers"] == ["machine.load", "machine.ambient"]
    assert "A limit from the maker of the machine comes first" in text
    assert "On this data: no limit alarms" in text
    assert all(f"No limit for machine.{name} is" in text for name in ("load", "parts", "door", "ambient"))


def test_one_fault_and_a_spike_set_no_limit_but_count_as_alarms(suggest):
    heat = HEAT + np.interp(np.arange(ROWS), [1850, 2000, 2150], [0, 50, 0])
    heat[500] = 3276.7
    text, signals = suggest(**{"bearing [°C]": heat})
    assert signals["bearing"]["high"] <= 66
    assert "On this data: 1 limit alarm and" in text
    assert f"which is {86400 / (10 * ROWS - 10):.2f} and" in text


def test_a_pressure_gets_a_low_limit_too(suggest):
    limits = suggest(**{"oil [bar]": sensed(5 + np.sin(np.arange(ROWS) / 40), 0.01, 0.01)})[1]["oil"]
    assert 3.5 < limits["low"] < 4 < 6 < limits["high"] < 6.5


def test_too_little_data_gives_reasons_and_no_settings(suggest):
    text, signals = suggest(heat=HEAT[:50])
    assert signals == {}
    assert "it has under 100 readings" in text


def test_the_settings_load_and_the_history_serves_as_well(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(os, "nice", int)
    text = '[gateway]\nname = "t"\nstate_dir = "state"\n' + device({"bearing": 'units = "°C"', "load": ""}, 10)
    (tmp_path / "agent.toml").write_text(text)
    stored_history.record(
        config_from(text, tmp_path), *stored_history.readings(stored_history.recent(ROWS), "m", bearing=HEAT, load=LOAD)
    )
    assert main(["suggest", "--config", str(tmp_path / "agent.toml")]) == 0
    keys = capsys.readouterr().out.partition('name = "bearing"\n')[2]
    bearing = config_from(device({"bearing": keys, "load": ""}, 10)).signals["m.bearing"]
    assert (HEAT.max() < bearing.high <= 66, bearing.drivers) == (True, ("m.load",))
