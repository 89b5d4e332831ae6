"""Finds the dead time and the lag with which an estimator's target follows each input.

A general bank of lags has too many weights for a few lab values, and too wide a mesh for a long dead time. So this
tries every first-order-plus-dead-time response of every input, and keeps the few that the lab values clearly support.
"""

import math
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Indices
from edge_agent.training.data.samples import Samples

LAGS = (0, 1.5, 3, 6, 12, 25, 50)  # time constants, in steps
PERSISTENCES = (0.0, 0.5, 0.8, 0.95)  # of the error, from one lab value to the next
SPACING = 6  # in steps: values that are closer than this are not independent evidence
MOST_RESPONSES, MOST_CELLS = 8, 12_000_000


@dataclass(frozen=True, eq=False)
class DelayedResponse:
    column: int
    taps: Floats  # weights over the window, oldest first; their sum is 1
    dead_time: int  # in steps, of the likeliest candidate
    lag: float


def find_responses(samples: Samples, y: Floats, rows: Indices) -> list[DelayedResponse]:
    """For each target in turn, from the samples `rows`."""
    shapes, taps = _candidates(samples.window)
    found = []
    for target in y.T:
        known = rows[np.isfinite(target[rows])]
        found += _search(samples, target, known, shapes, taps)
    return found


def _candidates(window: int) -> tuple[list[tuple[int, float]], Floats]:
    """Dead times lie closer together where the lag is short."""
    longest, age = window * 5 // 6, np.arange(window)[::-1]
    shapes = [(dead, lag) for lag in LAGS for dead in range(0, max(longest - round(lag), 1), max(round(lag / 2), 2))]
    dead, lag = np.array(shapes, float).T[:, :, None]
    lags_past = np.abs(age - dead) / lag.clip(0.3)
    taps = np.exp(-lags_past) * (age >= dead)
    return shapes, (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)


def _search(
    samples: Samples, target: Floats, known: Indices, shapes: list[tuple[int, float]], taps: Floats
) -> list[DelayedResponse]:
    inputs = samples.tape.shape[1] - 1
    # Each value is compared with an earlier one of its run, which takes out the error that only wanders.
    earlier = known[np.maximum(np.searchsorted(known, known - SPACING, side="right") - 1, 0)]
    paired = (earlier <= known - SPACING) & (known - earlier <= samples.age[known])
    if paired.sum() < 12:
        return []
    count = min(len(known[paired]), len(np.unique(known[paired] // SPACING)))
    stride = -(-paired.sum() * inputs * len(taps) // MOST_CELLS)
    now, before = known[paired][::stride], earlier[paired][::stride]
    count = min(count, len(now))
    x_now, x_before = (_filtered(samples, each, taps) for each in (now, before))
    # A short dead time is likelier than a long one, whatever the number of candidates that each has.
    prior = np.array([max(lag / 2, 2) / (dead + lag + 8) ** 1.5 for dead, lag in shapes])
    log_prior = np.log(prior / prior.sum())
    searches = (
        _select(x_now - persistence * x_before, target[now] - persistence * target[before], count, log_prior)
        for persistence in PERSISTENCES
    )
    _, chosen = max(searches, key=lambda search: search[0])
    return [DelayedResponse(column, weights @ taps, *shapes[int(weights.argmax())]) for column, weights in chosen]


def _filtered(samples: Samples, rows: Indices, taps: Floats) -> Floats:
    """Inputs x candidates x rows."""
    windows = samples.windows(rows)[:, :-1]
    return taps @ (windows - np.median(samples.newest[:, :-1], axis=0)[:, None]).transpose(1, 2, 0)


def _select(x: Floats, y: Floats, count: int, log_prior: Floats) -> tuple[float, list[tuple[int, Floats]]]:
    """Forward selection with backfitting. Gives its evidence, and each response's column and mix of candidates.

    `count` is the number of independent rows.
    """
    x, y = x - x.mean(axis=2, keepdims=True), y - np.median(y)
    y = y.clip(*np.quantile(y, (0.01, 0.99)))
    y, squares = (y - y.mean()).astype(np.float32), np.vecdot(x, x)
    cost = math.log(count) / 2 + math.log(len(x))  # in log odds: of one more weight, and of the choice of its input

    def odds(others: list[tuple[int, Floats]]) -> tuple[Floats, Floats, float]:
        """For adding each candidate to `others`: its log odds and the sign of its effect. Then the error without it."""
        basis = np.linalg.qr(
            np.reshape([mix @ x[column] for column, mix in others], (-1, len(y))).T.astype(np.float32)
        )[0]
        left = y - basis @ (basis.T @ y)
        error, products = float(left @ left) + 1e-12, x @ left
        explained = (
            products**2 / (np.maximum(squares - np.square(x @ basis).sum(axis=2), 1e-3 * squares) + 1e-20) / error
        )
        return log_prior - (count - len(others) - 2) / 2 * np.log1p(-np.minimum(explained, 0.999)), products > 0, error

    def best(others: list[tuple[int, Floats]]) -> tuple[float, tuple[int, Floats]]:
        logs, rising, _ = odds(others)
        column, likeliest = np.unravel_index(logs.argmax(), logs.shape)
        # The mean of the likely responses, since few lab values cannot tell neighbours apart.
        weights = np.exp(logs[column] - logs.max()) * (rising[column] == rising[column, likeliest])
        return float(logs.max() + np.log(weights.sum())), (int(column), (weights / weights.sum()).astype(np.float32))

    chosen: list[tuple[int, Floats]] = []
    while len(chosen) < MOST_RESPONSES:
        evidence, response = best(chosen)
        if evidence < cost:
            break
        chosen.append(response)
        for index in range(len(chosen) if len(chosen) > 1 else 0):
            chosen[index] = best(chosen[:index] + chosen[index + 1 :])[1]
    return -count / 2 * math.log(odds(chosen)[2]) - (cost + 3) * len(chosen), chosen
