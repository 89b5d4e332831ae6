"""The shortcut over uneventful stretches changes nothing that the pipeline says."""

import numpy as np
import pytest

from edge_agent.backtest.feed import feed
from edge_agent.core.events import Forecast
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.signals.shortcut import QuietStretches
from tests.support.configs import config_from
from tests.support.models import table_of
from tests.support.rigs.builtin import device, lag, sensed

ROWS = 6000
HEAT = 'units = "°C"\nhigh = 70\nvalid = [-20, 200]\n'
SIGNALS = {
    "bearing": HEAT + 'drivers = ["m.load"]\non_delay = "5s"',
    "coarse": HEAT + "low = 10",
    "die": HEAT + 'off_when = { signal = "m.mould", equals = 0 }',
    "oil": 'rise = { over = "m.room", high = 40 }',
    "room": "",
    "load": "",
    "mould": "",
}
RECIPE = '[[recipe]]\nname = "r"\nwhen = { signal = "m.mould", equals = 2 }\nlimits."m.die" = { high = 45 }\n'


def plant(seed):
    """Mostly quiet, with one of each mishap somewhere."""
    random, rows = np.random.default_rng(seed), np.arange(ROWS)

    def sometime(length):
        return slice(start := random.integers(600, ROWS - length), start + length)

    load = np.full(ROWS, 30.0)
    load[sometime(500)] = 100
    truth = lag(30 + 0.5 * load, 120)
    bearing, die = (sensed(truth, noise=0.3, seed=seed + each) for each in (1, 2))
    for value, length in ((150, 1), (0, 5), (np.nan, 9), (999, 3)):
        (bearing, die)[random.integers(2)][sometime(length)] = value
    stuck = sometime(300)
    die[stuck] = die[stuck.start]
    mould = 1.0 + (rows > sometime(1).start)
    mould[sometime(200)] = 0
    columns = {"bearing": bearing, "coarse": sensed(truth + 0.5, 1, 0.2), "die": die, "oil": sensed(truth)}
    return table_of(1, **columns, room=sensed(20 + rows / 1000), load=load, mould=mould)


@pytest.mark.parametrize("seed", range(2))
def test_the_shortcut_gives_the_events_of_feeding_every_row(seed, monkeypatch):
    table, config = plant(seed), config_from(device(SIGNALS, more=RECIPE))
    columns, taken, take = {f"m.{name}": table.column(name) for name in table.names}, [], QuietStretches.take

    def said(shortcut):
        monkeypatch.setattr(QuietStretches, "take", shortcut)
        events = [event for *_, events in feed(Pipeline(config), table, columns, every_row=False) for event in events]
        forecasts = [event for event in events if isinstance(event, Forecast)]
        others = [event for event in events if not isinstance(event, Forecast)]
        return others, [(each.time, each.outlook) for each in forecasts], [v for each in forecasts for v in each.value]

    def spy(*given):
        taken.extend(found := take(*given))
        return found

    (alarms, outlooks, values), expected = said(spy), said(lambda *_: {})
    assert {"m.bearing", "m.coarse", "m.die", "m.load"} == set(taken)
    assert {"overheat", "sensor"} <= {getattr(event, "kind", None) for event in alarms}
    assert (alarms, outlooks) == expected[:2]
    np.testing.assert_allclose(values, expected[2], atol=2e-3)
