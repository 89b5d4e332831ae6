"""How much each feature should count in a Gaussian kernel, by a Gaussian process's marginal likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from edge_agent.core.arrays import Floats, Singles
from edge_agent.training.regressors.kernel_machine import gaussian, thin

MOST_ROWS, ITERATIONS = 700, 30
PRIOR = 0.25  # how firmly the logarithm of each figure is held to its start


@dataclass(frozen=True, eq=False)
class Relevance:
    gains: Floats  # one over each feature's length scale
    signal: float  # the kernel's variance
    noise: float  # the variance of the noise
    wander: Floats  # rows x outputs: the part of `y` that is put down to time, about its mean


def find_relevance(
    x: Singles, y: Floats, noises: tuple[float, float], iterations: int = ITERATIONS, clock: Floats | None = None
) -> Relevance:
    """All outputs share the kernel. `noises` are the least and the most that the noise may be.

    With each row's `clock`, in units of a first guess at how long an error lasts, `y` may also wander with time.
    """
    rows = thin(np.arange(len(x)), MOST_ROWS)
    inputs, outputs = x[rows].astype(float), np.nan_to_num(y[rows] - np.nanmean(y, axis=0))
    variance = max(float(np.mean(outputs**2)), noises[0])
    gain = 0.5 / np.sqrt(max(inputs.var(axis=0).sum(), 1e-6))
    start = np.log([*[gain] * x.shape[1], variance, variance / 10, 1, np.clip(variance / 3, *noises)])
    apart = np.full((1, 1), 1e9) if clock is None else np.abs(clock[rows, None] - clock[rows])
    identity = np.eye(len(rows))

    def solve(logs: Floats) -> tuple[Floats, Floats, Floats, Any]:
        scaled, (signal, wander, lasting, noise) = inputs * np.exp(logs[:-4]), np.exp(logs[-4:])
        kernel, in_time = signal * gaussian(scaled, scaled), wander * np.exp(-np.minimum(apart / lasting, 60))
        return scaled, kernel, in_time, cho_factor(kernel + in_time + noise * identity, check_finite=False)

    def cost(logs: Floats) -> tuple[float, Floats]:
        scaled, kernel, in_time, factor = solve(logs)
        inverse = cho_solve(factor, identity, check_finite=False)
        weights = inverse @ outputs
        misfit = np.sum(weights * outputs) / y.shape[1] / 2 + np.log(factor[0].diagonal()).sum()
        slopes = (inverse - weights @ weights.T / y.shape[1]) / 2
        pulls, drags, (lasting, noise) = slopes * kernel, slopes * in_time, np.exp(logs[-2:])
        by_gain = 2 * (np.sum(scaled * (pulls @ scaled), axis=0) - pulls.sum(axis=0) @ scaled**2)
        gradient = np.append(
            by_gain, (pulls.sum(), drags.sum(), np.sum(drags * apart) / lasting, noise * slopes.trace())
        )
        return misfit + PRIOR * np.sum((logs - start) ** 2) / 2, gradient + PRIOR * (logs - start)

    bounds = [*((log - 7, log + 6) for log in start[:-1]), np.log(noises)]
    logs = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": iterations}).x
    wander = np.zeros(y.shape)
    if clock is not None:
        _, _, in_time, factor = solve(logs)
        at_rows = in_time @ cho_solve(factor, outputs)
        wander = at_rows[np.searchsorted((clock[rows][1:] + clock[rows][:-1]) / 2, clock)] - at_rows.mean(axis=0)
    return Relevance(np.exp(logs[:-4]), float(np.exp(logs[-4])), float(np.exp(logs[-1])), wander)
