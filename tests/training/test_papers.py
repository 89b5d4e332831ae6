"""What is particular to each paper's method. What all methods share is in test_methods.py."""

import numpy as np
import pytest

from edge_agent.tables.table import Table
from edge_agent.training.export.networks import export, run_folder
from edge_agent.training.methods import load_method
from edge_agent.training.methods.input_selection import LEAST_GRADE, grey_grades, keep
from edge_agent.training.options import TrainingOptions
from edge_agent.training.train import prepare, train

ROWS = 400


def table_of(**columns):
    values = np.column_stack(list(columns.values()))
    return Table(tuple(columns), values, 1.7e9 + 60.0 * np.arange(len(values)), 60.0)


def draws(count, rows=ROWS):
    return np.random.default_rng(0).normal(size=(count, rows))


def posed(table, targets=("y",), **options):
    return prepare(table, TrainingOptions(targets=targets, **options))


def fitted_to(table, method, targets=("y",), **options):
    problem, held_out = posed(table, targets, method=method, **options)
    fitted = load_method(method)(problem)
    return problem, held_out, fitted, (fitted.scaling or problem.scaling).decode(fitted.predictions, problem.samples)


def plant():
    same, inverse, late, curved, noise = draws(5, 1500)
    y = 100 + 3 * same - 3 * inverse + np.roll(late, 2) + curved**2
    return table_of(same=same, inverse=inverse, late=late, curved=curved, noise=noise, still=0 * y + 7, y=y)


def test_the_papers_grade_is_dengs_on_series_divided_by_their_means():
    y = np.resize([1.0, 3.0], 40)
    problem, _ = posed(table_of(twice=2 * y, flat=0 * y + 5, opposite=4 - y, y=y), paper=True)
    grades = grey_grades(problem)
    assert grades == pytest.approx({"twice": 1, "flat": 1 / 2, "opposite": 1 / 3})
    assert keep(problem, grades) == ("twice",)


def test_by_default_a_grade_depends_on_neither_units_nor_sign():
    y, noise = draws(2)
    grades = grey_grades(posed(table_of(kelvin=273 + y, opposite=-9 * y, noise=noise, y=y))[0])
    assert (grades["kelvin"], grades["opposite"]) == pytest.approx((1, 1), abs=1e-3)
    assert grades["noise"] < LEAST_GRADE


def test_selection_serves_any_method_and_spares_inputs_that_act_late_or_on_a_curve(tmp_path):
    training = train(
        plant(), TrainingOptions(targets=("y",), method="linear", select="grey", effort=0.02), tmp_path / "model"
    )
    assert [column.name for column in training.manifest.inputs] == ["same", "inverse", "late", "curved"]
    grades = training.trial.fitted.ranking
    assert max(grades["late"], grades["curved"], grades["noise"]) < min(grades["same"], grades["inverse"], LEAST_GRADE)


def test_the_swarm_learns_a_curve_where_the_papers_fitness_learns_the_noise():
    a, b, noise = draws(3)
    table = table_of(a=a, b=b, y=np.sin(2 * a) + 0.3 * noise)
    errors = {}
    for paper in (False, True):
        _, later, _, answers = fitted_to(table, "pso-lssvm", paper=paper, budget=200, effort=0.3)
        errors[paper] = np.abs(answers[later, 0] - np.sin(2 * a[later])).mean()
    assert errors[False] < 0.15 < errors[True]


def test_aegru_gpr_remembers_earlier_rows_and_doubts_unfamiliar_ones(tmp_path):
    a, b = draws(2)
    a[-5:] = 7
    table = table_of(a=a, b=b, y=np.sin(2 * a) + b)
    problem, later, fitted, answers = fitted_to(table, "aegru-gpr", effort=0.3)
    assert np.abs(answers[later[:-5], 0] - table.column("y")[later[:-5]]).mean() < 0.15
    export(fitted, problem, tmp_path)
    whole, restarted = (run_folder(tmp_path, problem.manifest, problem.samples, start, ROWS) for start in (0, 100))
    assert whole.value == pytest.approx(answers, abs=1e-2)
    assert np.abs(whole.embedding[100] - restarted.embedding[0]).max() > 1e-3
    assert whole.spread[-1] > 3 * np.median(whole.spread)


def test_deep_lstm_learns_two_outputs_from_lab_values_on_different_rows():
    a, b = draws(2, 1200)
    truth, table = np.column_stack((a + b, a - b)), table_of(a=a, b=b, y=a * np.nan, z=a * np.nan)
    table.values[::10, 2], table.values[5::10, 3] = truth[::10, 0], truth[5::10, 1]
    _, later, _, answers = fitted_to(table, "deep-lstm", ("y", "z"), effort=0.03)
    assert (np.abs(answers - truth)[later[0] :].mean(axis=0) < 0.5 * np.abs(truth).mean()).all()


@pytest.mark.parametrize(
    "method",
    ["pso-lssvm", *(pytest.param(name, marks=pytest.mark.slow) for name in ("fwa-lstm", "deep-lstm", "aegru-gpr"))],
)
@pytest.mark.parametrize("steps", [None, 3])
def test_the_published_form_exports_and_scales_levels_to_between_0_and_1(method, steps, tmp_path):
    a, b = draws(2, 150)
    problem, _, fitted, _ = fitted_to(table_of(a=a, b=b, y=50 + a), method, paper=True, effort=0.02, steps=steps)
    assert export(fitted, problem, tmp_path) < 1e-3
    scaled = fitted.scaling.encode(np.repeat(50 + a[problem.fit, None], steps or 1, axis=1), problem.samples)
    assert 0.3 < np.median(scaled) < 0.7 and np.ptp(scaled) < 1.5
