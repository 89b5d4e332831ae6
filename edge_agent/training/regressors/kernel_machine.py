"""Regression with a Gaussian kernel: a least-squares SVM, and the mean and variance of a Gaussian process.

It is exact while every row can be a centre. Beyond that the centres are a subset of the rows (Nyström's method), which
bounds the time and memory of training and the cost of a live step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh
from scipy.linalg.lapack import dpstrf

from edge_agent.core.arrays import Floats, Indices, Singles
from edge_agent.training.graph import Affine, Tensor

MOST_ROWS = 12_000
VARIANCE_CENTRES, MOST_DIRECTIONS = 256, 96  # what the variance leaves out can only widen the band
ROUNDS = 8
_CHUNK, _JITTER, _REDUNDANT = 2048, 1e-5, 1e-5
_SLIP, _MOST_SLIP = 0.02, 6e-3  # what float32 may cost at worst: of the usual miss, and of the outputs' scale


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """The kernel is exp(-|gains * (a - b)|² / 2)."""

    gains: Floats
    centres: Floats  # times the gains
    weights: Floats  # centres x outputs
    bias: Floats
    noise: float  # its variance, over the kernel's
    gram: Floats  # of the kernel's columns, over the rows that it learnt from
    tolerance: float  # for rounding errors

    def predict(self, x: Singles) -> Floats:
        chunks = (x[start : start + _CHUNK] * self.gains for start in range(0, len(x), _CHUNK))
        return np.concatenate([gaussian(chunk, self.centres) @ self.weights for chunk in chunks]) + self.bias

    def emit(self, x: Tensor) -> Affine:
        if (likeness := self._likeness(x)).dtype is np.float32:
            return Affine([(likeness, self.weights)], self.bias)
        return Affine([((likeness @ self.weights).cast(np.float32), np.eye(len(self.bias)))], self.bias)

    def emit_deviation(self, x: Tensor) -> Tensor:
        """The standard deviation of a new measurement, over the kernel's: streams x 1."""
        few = thin(np.arange(len(self.centres)), VARIANCE_CENTRES)
        strengths, directions = eigh(self.gram[np.ix_(few, few)], _prior(self.centres[few], 10 * _JITTER))
        strengths = np.maximum(strengths[-MOST_DIRECTIONS:], 0)
        shrunk = directions[:, -MOST_DIRECTIONS:] * np.sqrt(strengths / (strengths + self.noise))
        known = _as(self._likeness(x), np.float32).take(few) @ shrunk
        return ((1 + self.noise) - known.op("ReduceSumSquare", axes=[1])).op("Max", self.noise).op("Sqrt")

    def _likeness(self, x: Tensor) -> Tensor:
        """In float32, which is much cheaper live, unless large weights that cancel one another need float64."""
        rough = self.centres.astype(np.float32)
        slips = (
            gaussian(rough, rough) @ self.weights.astype(np.float32)
            - gaussian(self.centres, self.centres) @ self.weights
        )
        scaled = _as(x, np.float32 if np.abs(slips).max() < self.tolerance else np.float64) * (self.gains * 0.5**0.5)
        products = scaled @ (self.centres.T * 2**0.5) + np.square(self.centres).sum(axis=1) / -2
        return (products - scaled.op("ReduceSumSquare", axes=[1])).op("Exp")


def fit_machine(x: Singles, y: Floats, gains: Floats, noise: float, most_centres: int, reach: Floats) -> KernelMachine:
    """`noise` is an LS-SVM's 1/c. NaN in `y` is skipped, and a miss pulls no harder than one of `reach` (Huber)."""
    rows = thin(np.arange(len(x)), MOST_ROWS)
    scaled, y = x[rows] * gains, y[rows]
    centres = _distinct(scaled[thin(np.arange(len(rows)), most_centres)])
    columns = gaussian(scaled, centres)
    gram, means = columns.T @ columns, columns.mean(axis=0)
    # Centring the columns leaves the bias free of the penalty.
    system = gram - np.outer(means * len(rows), means) + noise * _prior(centres)
    system.flat[:: len(system) + 1] += 1e-13 * gram.trace()
    factor = cho_factor(system, overwrite_a=True, check_finite=False)
    known, y = np.isfinite(y), np.nan_to_num(y)
    goal = np.clip(y, -3 * reach, 3 * reach)
    goal = np.where(known, goal, goal.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
    for _ in range(1 if known.all() and np.isinf(reach).all() else ROUNDS):
        level = goal.mean(axis=0)
        weights = cho_solve(factor, columns.T @ (goal - level), check_finite=False)
        bias = level - means @ weights
        fitted = columns @ weights + bias
        goal = fitted + np.clip(y - fitted, -reach, reach) * known
    return KernelMachine(gains, centres, weights, bias, noise, gram, min(_SLIP * float(np.mean(reach)), _MOST_SLIP))


def gaussian(some: Floats, others: Floats) -> Floats:
    exponents = some @ others.T
    exponents -= np.square(some).sum(axis=1)[:, None] / 2
    exponents -= np.square(others).sum(axis=1) / 2
    # The floor keeps out subnormal numbers, which are a hundred times slower.
    return np.exp(np.clip(exponents, -60, 0, out=exponents), out=exponents)


def thin(rows: Indices, most: int) -> Indices:
    """At most so many, spread over all of them. One is drawn from each stretch, lest they keep step with a cycle."""
    if len(rows) <= most:
        return rows
    edges = np.linspace(0, len(rows), most + 1).astype(int)
    return rows[np.random.default_rng(0).integers(edges[:-1], edges[1:])]


def _distinct(centres: Floats) -> Floats:
    """Without those that the others all but explain (pivoted Cholesky). A wide kernel needs few."""
    _, order, rank, _ = dpstrf(gaussian(centres, centres), tol=_REDUNDANT)
    return centres[np.sort(order[:rank] - 1)]


def _as(x: Tensor, dtype: Any) -> Tensor:
    return x if x.dtype is dtype else x.cast(dtype)


def _prior(centres: Floats, jitter: float = _JITTER) -> Floats:
    return gaussian(centres, centres) + jitter * np.eye(len(centres))
