"""What every method must do."""

import dataclasses
from functools import cache

import numpy as np
import pytest

from edge_agent.backtest.accuracy import score_predictions
from edge_agent.backtest.predict import predict_table
from edge_agent.core.manifest import MANIFEST_FILE, MODEL_FILE
from edge_agent.training.export.networks import export, run_folder
from edge_agent.training.methods import METHODS, load_method
from edge_agent.training.options import TrainingOptions
from edge_agent.training.train import prepare, train
from tests.support.models import heating, table_of

pytestmark = pytest.mark.parametrize("method", METHODS)
ROWS, STEPS = 500, 6


def recording():
    """It has a short gap and a long one, which is a restart."""
    rows = np.arange(ROWS)
    return table_of(times=10 * (rows + 3 * (rows > 40) + 900 * (rows > 120)), **heating(ROWS))


def recipe_for(method, **changes):
    return TrainingOptions(
        **{"targets": ("heat",), "steps": STEPS, "method": method, "effort": 0.02, "select": "none"} | changes
    )


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    @cache
    def trained(method):
        folder = tmp_path_factory.mktemp("models") / method
        return folder, train(recording(), recipe_for(method), folder)

    return trained


def test_a_seed_repeats_it(method, forecaster):
    _, training = forecaster(method)
    problem, _ = prepare(recording(), recipe_for(method))
    np.testing.assert_array_equal(load_method(method)(problem).predictions, training.trial.fitted.predictions)


def test_onnx_equals_the_trained_model(method, forecaster, tmp_path):
    _, training = forecaster(method)
    problem, fitted = training.problem, training.trial.fitted
    export(fitted, problem, tmp_path)
    answers = run_folder(tmp_path, problem.manifest, problem.samples, 0, ROWS).value
    expected = (fitted.scaling or problem.scaling).decode(fitted.predictions, problem.samples)
    assert np.ptp(expected - problem.samples.newest[:, :1]) > 0.05
    assert np.quantile(np.abs(answers - expected), 0.99) < 1e-3


def test_it_is_causal_and_answers_every_row(method, forecaster):
    folder, _ = forecaster(method)
    table = table_of(**heating(120, seed=1))
    changed = dataclasses.replace(table, values=table.values + 9 * (np.arange(120) >= 80)[:, None])
    before, after = predict_table(folder, table), predict_table(folder, changed)
    assert before.rows.tolist() == list(range(120))
    for figure in ("value", "low", "high"):
        np.testing.assert_array_equal(getattr(before, figure)[:80], getattr(after, figure)[:80])
    assert (after.value[80] != before.value[80]).all()


def test_it_warns_of_a_limit_above_its_training_range(method, forecaster):
    folder, training = forecaster(method)
    assert training.manifest.targets[0].high < 62
    table = table_of(**heating(200, seed=2, extra=0.4 * np.maximum(np.arange(200) - 80, 0)))
    crossing = int(np.argmax(table.column("heat") >= 75))
    predictions = predict_table(folder, table, high=75)
    warned = predictions.warning[:, 0]
    assert predictions.value[crossing - STEPS // 2].max() >= 75  # its own path, not only the built-in one's
    assert warned[crossing - STEPS // 2 : crossing].all()
    assert not warned[: crossing - 5 * STEPS].any()


def test_it_estimates_from_100_rows_with_constant_columns(method, tmp_path):
    def made(seed):
        load = np.random.default_rng(seed).uniform(0, 100, 100)
        return table_of(force=500 + 2 * load, level=np.full(100, 7.0), load=load, stuck=np.full(100, 3.0))

    train(made(0), recipe_for(method, targets=("force", "level"), steps=None), tmp_path / "m")
    assert {MANIFEST_FILE, MODEL_FILE} <= {file.name for file in (tmp_path / "m").iterdir()}
    predictions = predict_table(tmp_path / "m", made(1))
    assert np.isfinite([predictions.low, predictions.high]).all()
    assert score_predictions(predictions, made(1))[0].error < 0.5
    np.testing.assert_allclose(predictions.value[:, 1], 7, atol=0.01)


def test_it_forecasts_from_100_rows_with_constant_columns(method, tmp_path):
    table = table_of(heat=np.full(100, 40.0), load=np.zeros(100))
    train(table, recipe_for(method), tmp_path / "m")
    np.testing.assert_allclose(predict_table(tmp_path / "m", table).value, 40, atol=0.01)
