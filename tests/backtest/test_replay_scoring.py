import numpy as np
import pytest

from edge_agent.backtest.replay.rivals import Rivals
from edge_agent.backtest.replay.scoring import Truth

# The horizon is 100 s. Beyond the limit at the start, from 1000 (twice, which is one crossing), and from 3000.
TRUTH = Truth(np.array([[0, 50], [1000, 1100], [1150, 1200], [3000, 3100.0]]), np.zeros(1), 5000, 100)


@pytest.mark.parametrize(
    ("warnings", "leads", "false"),
    [
        ([], [0, 0], 0),
        ([[920, 1250]], [80, 0], 0),
        ([[800, 850], [980, 1250]], [200, 0], 0),  # it cleared, but came true in time
        ([[600, 650]], [0, 0], 1),
        ([[1000, 1250], [3020, 3150]], [0, 0], 0),  # too late is a miss, but not false
        ([[1260, 1280]], [0, 0], 0),  # the aftermath
        ([[2500, 3100]], [0, 500], 1),
        ([[4900, np.inf]], [0, 0], 0),  # the recording ended too soon to say
        ([[0, np.inf]], [950, 1800], 12),  # 3450 s of calm, in spans of 300
    ],
)
def test_leads_and_false_warnings(warnings, leads, false):
    score = TRUTH.score(np.array(warnings, float).reshape(-1, 2))
    assert (score.leads_s.tolist(), score.false_count) == (leads, false)


def test_the_rules_warn_when_their_arithmetic_says():
    clock = np.arange(0, 3000, 10.0)
    rivals = Rivals(clock, 20 - clock / 100, 600)  # reaches the limit at 2000
    assert rivals.threshold(3).tolist() == [[1700, np.inf]]
    assert dict(rivals.slope_sweep())["the last 60 s, extended by 20 min"][0, 0] == pytest.approx(800, abs=10)
