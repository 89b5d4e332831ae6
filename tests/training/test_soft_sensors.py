import numpy as np
import pytest
from scipy.signal import lfilter

from edge_agent.backtest.accuracy import score_predictions, thin_labels
from edge_agent.backtest.predict import predict_table
from edge_agent.training.options import TrainingOptions
from edge_agent.training.train import prepare, train
from tests.support.models import table_of

OPTIONS = TrainingOptions(targets=("y",), method="linear")


def plant(rows, seed, every=1, gain=1):
    """`y` follows `late` after 70 steps and `slow` through a lag of 12, and wanders. `idle` does nothing."""
    random = np.random.default_rng(seed)
    late, slow, idle, wander = lfilter([0.4], [1, -0.9], random.normal(size=(4, rows + 200)))
    y = gain * (np.roll(late, 70) - 2 * lfilter([0.08], [1, -0.92], slow)) + lfilter([0.02], [1, -0.99], wander)
    y[np.arange(len(y)) % every > 0] = np.nan
    return table_of(y=y[200:], late=late[200:], slow=slow[200:], idle=idle[200:])


def test_sixty_lab_values_show_a_long_dead_time_and_a_lag():
    found = {each.column: each for each in prepare(plant(3700, 0, every=40), OPTIONS)[0].responses}
    assert sorted(found) == [0, 1]
    assert (found[0].dead_time, found[1].lag) == (pytest.approx(70, abs=2), 12)


@pytest.mark.parametrize("every", [1, 40])
def test_no_delay_is_found_in_a_target_that_only_wanders(every):
    assert sum(len(prepare(plant(3000, seed, every, gain=0), OPTIONS)[0].responses) for seed in range(4)) <= 1


def test_a_model_of_a_delayed_plant_is_accurate_and_its_band_holds_from_a_cold_start(tmp_path):
    manifest = train(plant(5000, 0, every=40), OPTIONS, tmp_path / "m").manifest
    assert manifest.targets[0].lab_every == pytest.approx(40, rel=0.05)
    assert "delay of late" in (tmp_path / "m/report.html").read_text()
    held = []
    for seed in range(1, 5):
        later = plant(500, seed)
        given = thin_labels(later, manifest, 40)
        predictions = predict_table(tmp_path / "m", given)
        held.append(score_predictions(predictions.only(slice(60)), later, given)[0].coverage)
        assert score_predictions(predictions.only(slice(200, None)), later, given)[0].error < 0.4
    assert np.mean(held) > 0.8
