"""The signals that explain another's heating, chosen one by one for as long as each helps on rows held out."""

from collections.abc import Mapping

import numpy as np

from edge_agent.config.sections.warnings import MOST_DRIVERS
from edge_agent.core.arrays import Floats
from edge_agent.core.series import step_means

STEPS, LAGS = 4, 3  # steps in a horizon; how many of them a signal's effect may take
FOLDS, LEAST_ROWS, MOST_ROWS = 5, 60, 5000
LEAST_GAIN = 0.05  # of the squared error, in most folds


def choose_drivers(at: Floats, values: Floats, candidates: Mapping[str, Floats], horizon_s: float) -> dict[str, float]:
    """Each with the share of the error, so far unexplained, that it removed."""
    steps, starts = np.unique(at // (horizon_s / STEPS), return_index=True)
    ends = np.append(starts[1:], len(at))
    level, *others = (step_means(each, starts, ends) for each in (values, *candidates.values()))
    rows = np.flatnonzero(steps[LAGS:] - steps[:-LAGS] == LAGS) + LAGS
    lagged = rows[:, None] - np.arange(LAGS)
    lagged = lagged[np.isfinite(level[lagged]).all(axis=1)]
    lagged = lagged[:: len(lagged) // MOST_ROWS + 1]
    if len(lagged) < LEAST_ROWS:
        return {}
    # Column 0 is the level to explain. Then come its own past, each candidate's lags, and a constant.
    table = np.hstack([*(_standard(each)[lagged] for each in (level, *others)), np.ones((len(lagged), 1))])
    moments = np.array([part.T @ part for part in np.array_split(table, FOLDS)])
    left = {name: list(range(LAGS * place, LAGS * (place + 1))) for place, name in enumerate(candidates, 1)}
    used, chosen = [*range(1, LAGS), table.shape[1] - 1], dict[str, float]()
    while left and len(chosen) < MOST_DRIVERS:
        before = _held_out_errors(moments, used)
        gains = {
            name: float(np.median(1 - _held_out_errors(moments, used + own) / before)) for name, own in left.items()
        }
        best = max(gains, key=gains.__getitem__)
        if gains[best] < LEAST_GAIN:
            break
        used, chosen[best] = used + left.pop(best), gains[best]
    return chosen


def _standard(values: Floats) -> Floats:
    """What is missing is taken to be usual."""
    return np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) or 1))


def _held_out_errors(moments: Floats, columns: list[int]) -> Floats:
    """For each fold, the squared error of a regression that was fitted to the others."""
    fitted = moments.sum(axis=0) - moments
    square = np.ix_(range(FOLDS), columns, columns)
    weights = np.linalg.solve(fitted[square] + 1e-6 * np.eye(len(columns)), fitted[:, columns, :1])[:, :, 0]
    explained = 2 * np.einsum("fi,fi->f", weights, moments[:, columns, 0])
    return np.maximum(
        moments[:, 0, 0] - explained + np.einsum("fi,fij,fj->f", weights, moments[square], weights), 1e-12
    )
