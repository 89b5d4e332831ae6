import numpy as np
import pytest

from edge_agent.backtest.scoring.rules import PlainRules
from edge_agent.backtest.scoring.spans import spans_where
from edge_agent.backtest.scoring.warnings import Overheats

# The horizon is 100 s. Hot at the start, from 1000 (twice, which is one crossing) and from 3000.
# There is no reading from 4000 to 9000.
AT = np.append(np.arange(0, 4000, 5.0), np.arange(9000, 10_000, 5.0))
OVERHEATS = Overheats(np.array([[0, 50], [1000, 1100], [1150, 1200], [3000, 3100.0]]), AT, 100)


@pytest.mark.parametrize(
    ("warnings", "leads", "caught", "false"),
    [
        ([], [0, 0], 0, 0),
        ([[920, 1250]], [80, 0], 1, 0),
        ([[850, 900]], [0, 0], 0, 0),  # withdrawn: it came true, but earns no catch
        ([[820, 850], [980, 1250]], [20, 0], 1, 0),
        ([[600, 650]], [0, 0], 0, 1),
        ([[995, 1250], [3020, 3150]], [5, 0], 0, 0),  # too late is a miss, but not false
        ([[2500, 3100]], [0, 500], 0, 0),  # it stood too long to say when, but it was true
        ([[3900, 9100]], [0, 0], 0, 0),  # the readings stopped too soon to say
        ([[9900, np.inf]], [0, 0], 0, 0),
        ([[0, np.inf]], [1000, 3000], 0, 0),  # always warning catches nothing
    ],
)
def test_leads_catches_and_false_warnings(warnings, leads, caught, false):
    score = OVERHEATS.score(np.array(warnings, float).reshape(-1, 2))
    assert (score.leads_s.tolist(), score.caught, score.false_count) == (leads, caught, false)


def test_a_gap_is_no_time_in_warning():
    score = OVERHEATS.score(np.array([[3500, 9100.0]]))
    assert (score.false_count, score.stood_s.tolist(), score.watched_s, score.inside_s) == (1, [595], 4990, 4690)


def test_an_overheat_just_after_a_gap_is_no_crossing():
    assert Overheats(np.array([[9020, 9100], [9500, 9600.0]]), AT, 100).crossings.tolist() == [9500]


def test_no_readings_give_no_score():
    score = Overheats(np.array([[10, 20.0]]), AT[:0], 100).score(np.array([[5, np.inf]]))
    assert (score.crossings, score.false_count, score.f1) == (0, 0, 0)


def row_by_row(hot, warned, horizon):
    """The definitions in the manual, read literally, on rows one second apart."""
    crossings = caught = false = 0
    for row in range(1, len(hot)):
        if hot[row] and not hot[max(row - horizon + 1, 0) : row].any() and row >= horizon / 2:
            lead = next((back for back in range(row) if not warned[row - 1 - back]), row)
            crossings, caught = crossings + 1, caught + (0.1 * horizon <= lead <= 2 * horizon)
        if warned[row] and not warned[row - 1] and row + 2 * horizon < len(hot):
            cleared = next((later for later in range(row, len(hot)) if not warned[later]), len(hot))
            false += not hot[row : max(row + 2 * horizon, cleared) + 1].any()
    return crossings, caught, false


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_counting_row_by_row(seed):
    random, at = np.random.default_rng(seed), np.arange(3000.0)
    hot, warned = (np.cumsum(random.random(len(at)) < share) % 2 == 1 for share in (0.015, 0.04))
    warned[0] = False
    score = Overheats(spans_where(at, hot), at, 20).score(spans_where(at, warned))
    assert (score.crossings, score.caught, score.false_count) == row_by_row(hot, warned, 20)


def test_the_rules_warn_when_their_arithmetic_says():
    at = np.arange(0, 3000, 10.0)
    rules = PlainRules(at, 20 - at / 100, 600)  # reaches the limit at 2000
    assert rules.threshold(3).tolist() == [[1700, np.inf]]
    assert dict(rules.slope_sweep())["the last 2 min, extended by 10 min"][0, 0] == pytest.approx(1400, abs=10)
    assert {
        rule.score.caught_early for rule in rules.tuned(Overheats(np.array([[2000, np.inf]]), at, 600)).values()
    } == {1}
