import dataclasses
import errno

import msgspec
import numpy as np
import pytest

from edge_agent.backtest.accuracy import score_predictions, thin_labels
from edge_agent.backtest.predict import predict_table
from edge_agent.core.errors import UserError
from edge_agent.core.manifest import read_manifest
from edge_agent.inference.runner import Runner
from edge_agent.training.data.description import draft_manifest
from edge_agent.training.data.samples import cut_samples
from edge_agent.training.export.folder import staged
from edge_agent.training.methods import bp
from edge_agent.training.options import TrainingOptions
from edge_agent.training.regressors.linear import least_absolute, with_constant
from edge_agent.training.train import prepare, train
from tests.support.models import handmade, heating, table_of

FORECAST = TrainingOptions(targets=("heat",), steps=6, method="linear")


def test_a_forecaster_beats_no_change_and_its_band_holds_nine_in_ten(tmp_path):
    train(table_of(**heating(1500)), FORECAST, tmp_path / "m")
    fresh = table_of(**heating(1500, seed=1))
    (score,) = score_predictions(predict_table(tmp_path / "m", fresh), fresh)
    assert score.error < 0.5
    assert 0.86 < score.coverage < 0.95


def test_a_few_wild_readings_spoil_neither_the_model_nor_its_range(tmp_path):
    table = table_of(**heating(1500))
    table.values[50::400, 0] = 6553.5
    assert train(table, FORECAST, tmp_path / "m").manifest.targets[0].high < 62
    fresh = table_of(**heating(400, seed=1))
    assert score_predictions(predict_table(tmp_path / "m", fresh), fresh)[0].error < 0.6


def test_sparse_lab_values_carry_an_estimator_to_a_new_level(tmp_path):
    options = TrainingOptions(targets=("heat",), label_every=20, method="linear", effort=0.1)
    manifest = train(table_of(**heating(600)), options, tmp_path / "m").manifest
    fresh = table_of(**heating(400, seed=1, extra=15.0 * (np.arange(400) > 90)))
    predictions = predict_table(tmp_path / "m", thin_labels(fresh, manifest, 20))
    assert np.abs(predictions.value[200:, 0, 0] - fresh.column("heat")[200:]).mean() < 1


@pytest.mark.parametrize(("rows_a_step", "per_row"), [(1, False), (4, False), (1, True)])
@pytest.mark.parametrize("seed", range(4))
def test_training_sees_the_windows_that_the_pipeline_does(tmp_path, monkeypatch, rows_a_step, per_row, seed):
    random = np.random.default_rng(seed)
    steps = random.choice((1, 3, 9, 400), 400, p=(0.94, 0.03, 0.02, 0.01)) + random.uniform(-0.1, 0.1, 400)
    table = table_of(times=10 * np.cumsum(steps), **heating(400, seed))
    table.values[random.random((400, 2)) < 0.04] = np.nan
    table.values[200:215, 1] = np.nan
    folder = handmade(tmp_path, step_s=10 * rows_a_step, per_row=per_row, window=16)
    seen, advance = [], Runner.advance
    monkeypatch.setattr(
        Runner, "advance", lambda self, *only: (seen.append(self.window[0].copy()), advance(self, *only))
    )
    predictions = predict_table(folder, table)
    samples = cut_samples(table, predictions.manifest)
    assert predictions.rows.tolist() == samples.rows.tolist()
    assert len(seen) >= len(samples) > 80
    np.testing.assert_allclose(seen[1 : len(samples)], samples.windows(slice(len(samples) - 1)), atol=1e-4)


def test_a_horizon_of_many_rows_gets_a_longer_step():
    manifest = draft_manifest(table_of(1.0, **heating(100)), TrainingOptions(targets=("HEAT",), horizon_s=600))
    assert (manifest.steps, manifest.step_s, manifest.targets[0].name) == (40, 15, "heat")


def test_a_daily_cycle_is_found_and_a_random_load_has_none():
    columns = heating(1500)
    assert not prepare(table_of(**columns), FORECAST)[0].season
    columns["heat"] += 4 * np.sin(np.arange(1500) * 2 * np.pi / 48)
    problem, _ = prepare(table_of(**columns), FORECAST)
    assert abs(problem.season - 48) <= 1
    assert problem.manifest.window > 7 * problem.season


def test_least_absolute_ignores_outliers_and_missing_labels():
    random = np.random.default_rng(0)
    x = with_constant(random.normal(size=(2000, 2)).astype(np.float32))
    y = (x @ [[2], [-1], [0.5]] + random.normal(0, 0.05, (2000, 1))).astype(np.float32)
    y[::20] += 10
    y[1::3] = np.nan
    np.testing.assert_allclose(least_absolute(x, y, 0)[:, 0], (2, -1, 0.5), atol=0.05)


def test_the_adaptive_rate_outruns_the_fixed_one_on_the_published_network():
    options = TrainingOptions(targets=("heat",), steps=10, method="bp", paper=True)
    problem, _ = prepare(table_of(**heating(400)), options)
    adaptive, fixed = bp.fit(problem), bp.fit(problem, adaptive=False)
    assert adaptive.facts["network"] == "10-5-10"
    quick, slow = (each.curves["Training error by iteration"]["fit"] for each in (adaptive, fixed))
    assert quick[min(300, len(quick) - 1)] < slow[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": ("haet",)}, 'Did you mean "heat"'),
        ({"targets": ()}, "names no column"),
        ({"steps": 300}, "more than the 240"),
        ({"steps": 90}, "training needs 30"),
        ({"step_s": 1}, "rows come only every 10 s"),
        ({"steps": None, "inputs": ("heat",)}, "cannot be estimated from itself"),
        ({"steps": None, "inputs": ()}, "needs inputs"),
        ({"label_every": 5}, "for estimators"),
        ({"valid": {"load": (200, 300)}, "inputs": ("load",)}, "no valid number"),
        ({"method": "lsmt"}, 'Did you mean "lstm"'),
    ],
)
def test_a_wrong_recipe_is_explained(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        train(table_of(**heating(100)), msgspec.structs.replace(FORECAST, **changes), tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    folder = handmade(tmp_path / "m")
    (folder / "notes.txt").write_text("mine")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(KeyboardInterrupt), staged(folder) as new:
        handmade(new, gain=1)
        raise KeyboardInterrupt
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
    with staged(folder) as new:
        handmade(new, gain=1)
    assert (folder / "model.onnx").read_bytes() != before["model.onnx"]
    assert (folder / "notes.txt").read_text() == "mine"
    assert [path.name for path in tmp_path.iterdir()] == ["m"]
    with pytest.raises(UserError, match="not a model folder"), staged(tmp_path):
        pass


@pytest.mark.parametrize(("manifest", "message"), [('{"name": "app"}', "not a model"), ('{"format": 3}', "Upgrade")])
def test_a_manifest_that_is_not_ours_to_replace_is_left_alone(tmp_path, manifest, message):
    (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(UserError, match=message), staged(tmp_path):
        pass
    assert (tmp_path / "manifest.json").read_text() == manifest


def test_a_damaged_model_may_be_replaced(tmp_path):
    (handmade(tmp_path / "m") / "manifest.json").write_text("{")
    with staged(tmp_path / "m") as new:
        handmade(new)
    assert read_manifest(tmp_path / "m").steps == 3


def test_a_full_disk_is_explained(tmp_path):
    with pytest.raises(UserError, match="No space left"), staged(tmp_path / "m"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not list(tmp_path.iterdir())


def test_rows_a_week_apart_are_refused():
    with pytest.raises(UserError, match="at least one a day"):
        draft_manifest(table_of(7 * 86400.0, **heating(100)), FORECAST)


def test_a_new_run_does_not_continue_the_last():
    table = dataclasses.replace(table_of(**heating(100)), run_starts=(0, 50))
    samples = cut_samples(table, draft_manifest(table, FORECAST))
    assert np.isnan(samples.labels[49]).all()
    assert np.ptp(samples.windows(slice(50, 51))[0, 0]) == 0
