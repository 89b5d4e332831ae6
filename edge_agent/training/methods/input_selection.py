"""Chooses inputs by grey relational analysis: how closely each one's curve follows a target's."""

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.training.data.problem import Problem
from edge_agent.training.regressors.kernel_machine import thin
from edge_agent.training.regressors.linear import least_absolute, with_constant

RHO, LEAST_GRADE = 0.5, 0.85
TOLERATED = 1.002  # the error on later rows without the dropped inputs, over the least seen
PENALTY, MOST_CELLS = 0.005, 600_000


def wants_selection(problem: Problem) -> bool:
    options = problem.options
    asked = options.select == "grey" if options.select else options.method == "fwa-lstm"
    return asked and bool(problem.manifest.inputs)


def grey_grades(problem: Problem) -> dict[str, float]:
    """Each input's grade, from 1/3 to 1, with the target that it follows best."""
    manifest, samples = problem.manifest, problem.samples
    newest = samples.newest[problem.fit].astype(float)
    first = len(manifest.columns) - len(manifest.inputs)
    targets = newest[:, :first] if problem.forecasts else samples.labels[problem.fit, :, 0]
    grades = [
        _grades(newest[known, first:-1], target[known, None], problem.options.paper)
        for target, known in zip(targets.T, np.isfinite(targets.T), strict=True)
    ]
    return dict(zip((column.name for column in manifest.inputs), np.max(grades, axis=0).tolist(), strict=True))


def keep(problem: Problem, grades: dict[str, float]) -> tuple[str, ...]:
    """The inputs at or over the least grade, and by default also those that later rows show to be needed.

    A grade compares levels, so it overlooks an input that acts late or only together with others.
    """
    candidates = [name for name in sorted(grades, key=grades.__getitem__)[:-1] if grades[name] < LEAST_GRADE]
    dropped = candidates if problem.options.paper else _needless(problem, candidates)
    return tuple(name for name in grades if name not in dropped)


def _grades(inputs: Floats, target: Floats, paper: bool) -> Floats:
    if paper:
        inputs, target = (part / np.where(part.mean(axis=0), part.mean(axis=0), 1) for part in (inputs, target))
    else:
        # Dividing by the mean ranks a constant highest, hangs on the units' zero, and misses an inverse relation.
        inputs, target = ((part - part.mean(axis=0)) / (part.std(axis=0) + 1e-12) for part in (inputs, target))
        inputs *= np.where(inputs.T @ target[:, 0] < 0, -1, 1)
    gaps = np.abs(inputs - target)
    damping = RHO * gaps.max() + 1e-12
    return np.mean((gaps.min() + damping) / (gaps + damping), axis=0)


def _needless(problem: Problem, candidates: list[str]) -> list[str]:
    """Drops each in turn, unless a regression on all features, and the squares of the levels, is worse without it."""
    features, names = problem.features(), [column.name for column in problem.manifest.columns]
    if problem.forecasts:
        features = features.only(~features.is_level)
    columns = np.concatenate((features.columns, features.columns[features.is_level]))
    learnt, judged = thin(problem.fit, MOST_CELLS // len(columns)), problem.judged
    x = features.values[np.concatenate((learnt, judged))]
    x = np.column_stack((x, np.tanh(x[:, features.is_level] / 2) ** 2))

    def error(without: list[str]) -> float:
        left = with_constant(x[:, ~np.isin(columns, [names.index(name) for name in without])])
        weights = least_absolute(left[: len(learnt)], problem.y[learnt], PENALTY)
        return problem.error_at(judged, left[len(learnt) :] @ weights - problem.y[judged])

    dropped: list[str] = []
    least = error(dropped)
    for index, name in enumerate(candidates):
        problem.progress("choosing inputs", index / len(candidates))
        if (tried := error([*dropped, name])) <= TOLERATED * least:
            dropped, least = [*dropped, name], min(least, tried)
    return dropped
