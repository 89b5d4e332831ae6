"""Finds how an estimator's errors hang together, by rehearsing its lab values in service."""

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from edge_agent.core.arrays import Floats, Indices
from edge_agent.core.manifest import Kernel
from edge_agent.pipeline.predictors.trained.residuals import CAPACITY, compare, covariance

MOST_PHASES, MOST_PAIRS = 10, 160_000  # pairs of a lab value and a judged sample, over all phases
FACTORS = (8, 4, 2)  # each round tries each figure so many times larger and smaller
WORTHWHILE = 0.03  # over the root of the number of lab values: a smaller share of the error gained may be luck


class LabSimulation:
    """Several ways in which the lab values might have fallen among samples whose truth is known."""

    def __init__(self, moments: Floats, known: NDArray[np.bool_], label_every: int, step_s: float) -> None:
        usable = np.flatnonzero(known)
        stride = min(max(round(label_every * len(usable) / len(known)), 1), max(len(usable) // 3, 1))
        self._between_s = step_s * stride * len(known) / len(usable)
        self._embedded = float(moments.shape[1] > 1)
        usable = usable[-CAPACITY * stride :]
        count = len(usable) // stride
        self._trust = max(0.6, count / (count + 40))
        self._bar = 1 - WORTHWHILE / count**0.5
        phases = np.unique(np.linspace(0, stride, np.clip(600 // count, 1, MOST_PHASES), endpoint=False).astype(int))
        thinning = max(count * len(usable) * len(phases) // (2 * MOST_PAIRS), 1)
        self._phases = []
        for phase in phases:
            labels = usable[phase::stride]
            judged = np.setdiff1d(usable[phase:], labels) if stride > 1 else usable[len(usable) > 1 :]
            judged = judged[phase % thinning :: thinning]
            among, across = compare(moments[labels], moments[labels]), compare(moments[labels], moments[judged])
            self._phases.append((labels, judged, among, across))
        self.judged: Indices = np.concatenate([judged for _, judged, _, _ in self._phases])
        self._sizes = np.square(moments[self.judged, 1:]).sum(axis=1) / max(moments.shape[1] - 1, 1)

    def play(self, kernel: Kernel, residuals: Floats) -> tuple[Floats, Floats]:
        """The errors left at the judged samples, and their expected deviations."""
        expected, explained = [], []
        for labels, judged, among, across in self._phases:
            # One factorisation serves every prefix of the lab values.
            matrix = covariance(kernel, *among) + kernel.noise * np.eye(len(labels))
            factor = cholesky(matrix, lower=True, check_finite=False)
            sides = np.column_stack((residuals[labels], covariance(kernel, *across)))
            solved = solve_triangular(factor, sides, lower=True, check_finite=False)
            projections = solved[:, 1:] * (labels[:, None] < judged)
            expected.append(solved[:, 0] @ projections)
            explained.append(np.square(projections).sum(axis=0))
        prior = kernel.offset + kernel.drift + kernel.local + kernel.slope * self._sizes
        variances = kernel.noise + np.maximum(prior - np.concatenate(explained), 0)
        return residuals[self.judged] - np.concatenate(expected), np.sqrt(variances)

    def tune(self, residuals: Floats, weights: Floats) -> Kernel:
        """Each figure stays within reach of its start, so that a short recording cannot switch learning off."""

        def error(kernel: Kernel) -> float:
            return float(np.abs(self.play(kernel, residuals)[0]) @ weights[self.judged])

        start = best = Kernel(
            noise=0.05,
            offset=0.1,
            drift=0.2,
            drift_s=10 * self._between_s,
            local=0.4 * self._embedded,
            reach=2,
            local_s=100 * self._between_s,
            slope=0.05 * self._embedded,
        )
        least = error(best)
        for factor in FACTORS:
            for name, value in asdict(best).items():
                for candidate in (value * factor, value / factor) if value else ():
                    if (tried := error(kernel := replace(best, **{name: candidate}))) < self._bar * least:
                        best, least = kernel, tried
                        break
        # The best on one stretch is partly luck, so it is drawn back towards the start.
        return Kernel(
            **{
                name: value**self._trust * getattr(start, name) ** (1 - self._trust)
                for name, value in asdict(best).items()
            }
        )
