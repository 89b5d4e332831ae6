import pytest

from edge_agent.config.sections.limits import Limits
from edge_agent.core.events import Forecast
from edge_agent.pipeline.predictors.trained.risk import Unrounded, assess
from edge_agent.pipeline.signals.channels import Channels
from tests.support.rigs.builtin import START


def assessed(now, value, limits, unrounded=None):
    channels = Channels()
    channels["m.t"].limits = Limits(**limits)
    band = {"value": value, "low": [each - 2 for each in value], "high": [each + 2 for each in value]}
    forecast = Forecast(
        signal="m.t", time=START, model="net", horizon_s=[200, 400, 600], **band, outlook="safe", time_to_limit_s=None
    )
    assess(forecast, now, channels["m.t"], channels, unrounded)
    return forecast


@pytest.mark.parametrize(
    ("now", "value", "limits", "expected"),
    [
        (60, [61, 62, 63], {"high": 70}, ("safe", 0, 70, 600)),
        (60, [63, 66, 68], {"high": 70}, ("watch", 0.05, 70, 600)),
        (60, [64, 68, 72], {"high": 70}, ("watch", 0.95, 70, 500)),
        (69, [70, 68, 60], {"high": 70}, ("watch", 0.5, 70, 200)),
        (70, [65, 60, 55], {"high": 70}, ("safe", 1, 70, 0)),
        (9, [8, 7, 3], {"low": 5, "high": 70}, ("watch", 0.95, 5, 500)),
        (60, [70, 80, 90], {}, ("safe", None, None, None)),
    ],
)
def test_the_risk_is_the_share_of_the_band_beyond_the_limit(now, value, limits, expected):
    forecast = assessed(now, value, limits)
    assert (forecast.outlook, forecast.risk, forecast.limit, forecast.time_to_limit_s) == expected


@pytest.mark.parametrize(
    ("limits", "last", "risk"),
    [
        *(({"high": high}, 65.4, 0.5) for high in (65, 65.5, 65.9)),
        ({"high": 65}, 64.9, 0.281),
        ({"high": 64.9}, 64.9, 0.719),
        ({"low": 62.5}, 62.4, 0.5),
    ],
)
def test_a_coarse_sensor_reaches_a_limit_halfway_to_its_first_reading_beyond_it(limits, last, risk):
    published = [63.9, 63.9, round(last - 0.9) + 0.9]
    assert assessed(63.9, published, limits, Unrounded([63.9, 63.9, last], 1)).risk == risk
