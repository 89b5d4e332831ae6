import pytest

from edge_agent.config.sections.limits import Limits
from edge_agent.core.events import Forecast
from edge_agent.pipeline.predictors.trained.risk import assess
from edge_agent.pipeline.signals.channels import Channels
from tests.support.rigs.builtin import START


@pytest.mark.parametrize(
    ("now", "value", "limits", "expected"),
    [
        (60, [61, 62, 63], {"high": 70}, ("safe", 0, 70, 600)),
        (60, [63, 66, 68], {"high": 70}, ("watch", 0.071, 70, 600)),
        (60, [64, 68, 72], {"high": 70}, ("watch", 0.965, 70, 500)),
        (69, [70, 68, 60], {"high": 70}, ("watch", 0.648, 70, 200)),
        (70, [65, 60, 55], {"high": 70}, ("safe", 1, 70, 0)),
        (9, [8, 7, 3], {"low": 5, "high": 70}, ("watch", 0.965, 5, 500)),
        (60, [70, 80, 90], {}, ("safe", None, None, None)),
    ],
)
def test_the_risk_is_a_little_over_the_share_of_the_band_beyond_the_limit(now, value, limits, expected):
    channels = Channels()
    channels["m.t"].limits = Limits(**limits)
    band = {"value": value, "low": [each - 2 for each in value], "high": [each + 2 for each in value]}
    forecast = Forecast(
        signal="m.t", time=START, model="net", horizon_s=[200, 400, 600], **band, outlook="safe", time_to_limit_s=None
    )
    assess(forecast, now, channels["m.t"], channels)
    assert (forecast.outlook, forecast.risk, forecast.limit, forecast.time_to_limit_s) == expected
