import pytest

from edge_agent.core import faults
from edge_agent.outputs.board import Prospect
from tests.outputs.plant import ACID, BEARING, alarm, board_for, estimate, forecast, reading, wait_out


@pytest.fixture
def board():
    board = board_for()
    for event in (reading(), forecast(), estimate()):
        board.post(event)
    return board


def test_nothing_is_known_before_the_first_event():
    board = board_for()
    assert {board.sample(name, board.clock()).quality for name in board.points} == {"waiting"}
    assert not board.online("head", board.clock())


def test_a_reading_expires_and_takes_its_forecast_with_it(board):
    wait_out(board, 4)
    assert board.sample(BEARING, board.clock()).value == 61.5
    wait_out(board, 2)
    assert board.sample(BEARING, board.clock())[:3] == ("stale", None, faults.EXPIRED)
    assert board.prospect(BEARING, board.clock()) == Prospect()


def test_everything_is_stale_when_the_pipeline_stops_beating(board):
    board.clock.at += 6
    board.post(reading())
    assert {board.sample(name, board.clock())[:2] for name in board.points} == {("stale", None)}


def test_the_time_to_limit_counts_down_until_the_path_runs_out(board):
    left = []
    for _ in range(3):
        wait_out(board, 290)
        board.post(reading())
        left.append(board.prospect(BEARING, board.clock()).time_to_limit_s)
    assert left == [250, 0, None]


def test_failed_forecasting_withdraws_forecasts_and_estimates_but_not_readings(board):
    board.post(alarm("model", "gateway"))
    at = board.clock()
    assert (board.prospect(BEARING, at), board.sample(ACID, at).value) == (Prospect(), None)
    assert board.sample(BEARING, at).value == 61.5


@pytest.mark.parametrize(("fault", "online"), [(faults.NO_REPLY, False), (faults.BUS_DOWN, False), ("no sensor", True)])
def test_a_device_is_lost_by_lasting_silence_and_not_by_one_frame_or_bad_probes(board, fault, online):
    board.post(reading(None, None, fault))
    assert board.online("head", board.clock())
    wait_out(board, 6)
    board.post(reading(None, None, fault))
    assert board.online("head", board.clock()) == online
