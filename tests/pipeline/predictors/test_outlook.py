import random

import numpy as np
import pytest

from edge_agent.pipeline.predictors.outlook import Latch, Lookout
from edge_agent.pipeline.predictors.prediction import Path
from edge_agent.pipeline.predictors.prospect import Prospect
from edge_agent.pipeline.signals.channels import Channels
from tests.support.configs import config_from
from tests.support.heat import START, device

AHEAD = np.array([200.0, 400, 600])


def path(now, value, width=2.0, resolution=0):
    value = np.array(value, np.float32)
    return Prospect.of(Path("m.t", "net", now, AHEAD, value, value - width, value + width), now, resolution)


def review(prospect, keys="high = 70"):
    return Lookout("m.t", config_from(device({"t": keys})), Channels()).review(prospect, 0, START)


@pytest.mark.parametrize(
    ("now", "value", "keys", "outlook", "left", "risk"),
    [
        (60, [62, 64, 66], "high = 70", "safe", None, 0),
        (60, [63, 66, 69], "high = 70", "safe", None, 0.25),
        (60, [63, 66, 69], "high = 70\nsensitivity = 0.8", "reaching-limit", 600, 0.25),
        (60, [64, 69, 71], "high = 70", "reaching-limit", 500, 0.75),
        (60, [64, 69, 71], "high = 70\nsensitivity = 0.2", "safe", None, 0.75),
        (69, [73, 68, 60], "high = 70", "reaching-limit", 50, 1),
        (70, [65, 60, 55], "high = 70\nsensitivity = 0", "reaching-limit", 0, 1),
        (9, [7, 5.5, 4.5], "low = 5\nhigh = 70", "reaching-limit", 500, 0.625),
        (60, [70, 80, 90], "", "safe", None, None),
    ],
)
def test_outlook_and_time_to_limit(now, value, keys, outlook, left, risk):
    forecast = review(path(now, value), keys)
    assert (forecast.outlook, forecast.time_to_limit_s, forecast.risk) == (outlook, left, risk)


@pytest.mark.parametrize(("limit", "peak", "warns"), [(70, 69.2, False), (70, 69.4, True), (69.1, 69.2, False)])
def test_the_limit_is_where_a_whole_degree_sensor_would_show_it(limit, peak, warns):
    forecast = review(path(68, [68.3, 69, peak], resolution=1), f"high = {limit}")
    assert (forecast.outlook == "reaching-limit") == warns


def test_numbers_are_short():
    assert review(path(60, [61.123456, 62.1, 1 / 3])).value == [61.123, 62.1, 0.333]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_path_that_is_not_all_numbers_is_no_prospect(bad):
    assert path(60, [61, bad, 63]) is None
    assert path(bad, [61, 62, 63]) is None


def test_a_warning_comes_at_once_and_goes_after_a_fifth_of_the_horizon():
    latch = Latch()
    standing = [at for at in range(0, 600, 10) if latch.update(at, 600, 0.9 if at == 100 else 0, 0.5)]
    assert (standing[0], standing[-1]) == (100, 220)


@pytest.mark.parametrize("seed", range(20))
def test_no_run_of_risks_makes_it_chatter(seed):
    draw, latch, raised = random.Random(seed), Latch(), []
    often = draw.uniform(0.005, 0.3)
    for at in range(0, 30000, 10):
        risk = draw.uniform(0.5, 1) if draw.random() < often else draw.uniform(0, 0.46)
        before = latch.standing
        assert latch.update(at, 600, risk, 0.5) or risk <= 0.5
        raised += [at] * (latch.standing and not before)
    assert all(third - first > 540 for first, third in zip(raised, raised[2:], strict=False))
