"""Linear regression for the least absolute error, for many outputs at once."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from edge_agent.core.arrays import Singles

ITERATIONS = 30
MOST_ROWS = 30_000


def with_constant(x: Singles) -> Singles:
    return np.column_stack((x, np.ones(len(x), np.float32)))


def least_absolute(x: Singles, y: Singles, penalty: float) -> Singles:
    """Ridge-penalised weights, by ADMM: every output and iteration shares one factorisation. NaN in `y` is skipped."""
    stride = -(-len(x) // MOST_ROWS)
    x, y = x[::stride], y[::stride]
    known, y = np.isfinite(y), np.nan_to_num(y)
    gram = x.T.astype(float) @ x
    reach = np.maximum(np.abs(y).sum(axis=0) / np.maximum(known.sum(axis=0), 1), 1e-6).mean() / 2
    factor = cho_factor(gram + np.eye(len(gram)) * (penalty * reach + 1e-6) * len(x))
    bounds = np.where(known, reach, 0).astype(np.float32)
    goal, dual = y, np.zeros_like(y)
    for _ in range(ITERATIONS):
        weights = cho_solve(factor, x.T @ goal).astype(np.float32)
        fitted = x @ weights
        following = np.clip(fitted - y + dual, -bounds, bounds)
        goal, dual = fitted + dual - 2 * following, following
    return weights
