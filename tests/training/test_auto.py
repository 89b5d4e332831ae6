import numpy as np
import pytest

from edge_agent.training.methods.auto import _linear, _linear_on_changes
from edge_agent.training.options import TrainingOptions
from edge_agent.training.train import prepare
from tests.support.models import table_of


def test_a_forecaster_sees_the_size_of_its_targets_steps_whatever_their_direction():
    rows = np.arange(900)
    heat = 50 + (-1.0) ** rows * np.where(rows < 300, 1, 3)
    table = table_of(heat=heat, load=np.sin(rows))
    features = prepare(table, TrainingOptions(targets=("heat",), steps=2))[0].features()
    unrest = features.values[:, -3:]
    np.testing.assert_allclose(unrest[[600, 601]] / unrest[250], 3, rtol=1e-4)
    assert unrest[305, 0] / unrest[250, 0] > 2.8 > 1.5 > unrest[305, 2] / unrest[250, 2]


def test_fitting_changes_finds_the_gain_that_an_offset_in_each_run_hides():
    run, random = np.arange(2000) // 200, np.random.default_rng(0)
    warm = run + random.normal(size=2000)
    table = table_of(times=10.0 * np.arange(2000) + 86400 * run, growth=2 * warm - 3 * run, warm=warm)
    problem = prepare(table, TrainingOptions(targets=("growth",), label_every=10))[0]
    features = problem.features().only([0])

    def gain(member):
        return np.polyfit(warm, problem.scaling.decode(member.predictions, problem.samples)[:, 0], 1)[0]

    assert gain(_linear_on_changes(problem, features)) == pytest.approx(2, abs=0.1)
    assert gain(_linear(problem, features, problem.y)) < 0.5
