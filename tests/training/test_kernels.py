import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import rbf_kernel

from edge_agent.inference.session import open_session
from edge_agent.training.data.features import newest
from edge_agent.training.graph import Graph
from edge_agent.training.regressors.kernel_machine import MOST_ROWS, fit_machine, thin
from edge_agent.training.regressors.relevance import find_relevance

GAINS, SQUARED = np.array([1.0, 0.5]), np.array([np.inf])


def hills(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(-3, 3, (rows, 2)).astype(np.float32)
    return x, 5 + np.sin(x[:, :1]) * np.cos(x[:, 1:] / 2) + random.normal(0, 0.02, (rows, 1))


def exported(emit, x):
    graph = Graph(x.shape[1] - 1, 1)
    model = graph.build({"result": (emit(newest(graph)), [None])})
    return open_session(model.SerializeToString()).run(None, {"window": x[:, :, None]})[0]


def test_the_machine_solves_the_ls_svms_linear_system():
    (x, y), (later, _), c = hills(80), hills(30, 1), 20
    kernel = rbf_kernel(x * GAINS, gamma=0.5) + np.eye(80) / c
    bias, *weights = np.linalg.solve(np.block([[0, np.ones(80)], [np.ones((80, 1)), kernel]]), np.append(0, y))
    expected = rbf_kernel(later * GAINS, x * GAINS, gamma=0.5) @ weights + bias
    machine = fit_machine(x, y, GAINS, 1 / c, 80, SQUARED)
    assert machine.predict(later)[:, 0] == pytest.approx(expected, abs=1e-3)
    assert exported(lambda x: machine.emit(x).tensor(), later)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_the_exported_deviation_is_a_gaussian_processs():
    (x, y), noise = hills(80), 0.01
    later = np.vstack((hills(30, 1)[0], [[30, 30]]), dtype=np.float32)
    process = GaussianProcessRegressor(RBF(1 / GAINS), alpha=noise, optimizer=None).fit(x, y)
    expected = np.sqrt(process.predict(later, return_std=True)[1] ** 2 + noise)
    found = exported(fit_machine(x, y, GAINS, noise, 80, SQUARED).emit_deviation, later)[:, 0]
    assert found == pytest.approx(expected, rel=0.01)
    assert found[-1] > 5 * np.median(found)


def test_a_long_recording_makes_no_larger_a_machine():
    (x, y), (later, truth) = hills(100_000), hills(200, 1)
    machine = fit_machine(x, y, GAINS, 0.01, 64, SQUARED)
    assert len(machine.weights) <= 64
    assert machine.gram.max() <= MOST_ROWS
    assert np.abs(machine.predict(later) - truth).mean() < 0.025


def test_wild_and_missing_values_do_not_bend_it():
    (x, y), (later, truth) = hills(600), hills(200, 1)
    y, truth = y - 5, truth - 5
    y[::20], y[1::3] = 500, np.nan
    machine = fit_machine(x, y, GAINS, 0.05, 100, np.array([0.3]))
    assert np.abs(machine.predict(later) - truth).mean() < 0.05


def test_rows_that_are_all_alike_give_their_mean():
    machine = fit_machine(np.ones((300, 2), np.float32), np.resize([1.0, 3], (300, 1)), GAINS, 1e-6, 200, SQUARED)
    assert machine.predict(np.ones((1, 2), np.float32)) == pytest.approx(2, abs=1e-3)


def test_thinning_does_not_keep_step_with_a_cycle():
    kept = thin(np.arange(2400), 100)
    assert len(set(kept)) == 100
    assert len(set(kept % 24)) > 18


def test_relevance_finds_the_noise_and_the_feature_that_says_nothing():
    x, y = hills(200)
    found = find_relevance(np.column_stack((x, hills(200, 1)[0][:, 0])), y, (1e-6, 1))
    assert found.gains[0] > found.gains[1] > 10 * found.gains[2]
    assert found.noise**0.5 == pytest.approx(0.02, rel=0.3)
