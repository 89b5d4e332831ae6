"""What lab values have taught about an estimator's error: a Gaussian process over time and the embedding.

It is a Kalman filter on the bias, online kernel regression and online linear correction in one, and it does not
mind in which order the lab values arrive.
"""

import math

import numpy as np

from edge_agent.core.manifest import Kernel
from edge_agent.pipeline.predictors.prediction import Floats

CAPACITY, KEPT = 384, 288  # lab values remembered; when full, the oldest quarter goes
SURPRISE = 5.0  # in standard deviations: a lab value teaches no more, unless the one before bears it out


def covariance(kernel: Kernel, apart_s: Floats, distances: Floats, products: Floats) -> Floats:
    """From how far apart two moments are in time, and the mean square difference and product of their embeddings."""
    shared = kernel.offset + kernel.drift * np.exp(apart_s / -kernel.drift_s) + kernel.slope * products
    return shared + kernel.local * np.exp(np.sqrt(distances) / -kernel.reach - apart_s / kernel.local_s)


def compare(some: Floats, others: Floats) -> tuple[Floats, Floats, Floats]:
    """The arguments of `covariance` for each pair of moments. A moment is a row: its `at`, then its embedding."""
    left, right, size = some[:, 1:], others[:, 1:], max(some.shape[1] - 1, 1)
    products = left @ right.T / size
    squares = (np.vecdot(left, left)[:, None] + np.vecdot(right, right)) / size
    return np.abs(some[:, :1] - others[:, 0]), np.maximum(squares - 2 * products, 0), products


class Residuals:
    def __init__(self, kernel: Kernel, embedding_size: int) -> None:
        self._kernel = kernel
        self.level = 0.0
        self._surprises = 0  # in a row and on one side; negative when below
        self.remember(np.empty((0, 2 + embedding_size)))

    def remember(self, observations: Floats) -> None:
        """Start from these rows: a residual, then its moment."""
        self.observations = observations
        moments = observations[:, 1:]
        matrix = covariance(self._kernel, *compare(moments, moments)) + self._kernel.noise * np.eye(len(observations))
        self._whiten = np.linalg.inv(np.linalg.cholesky(matrix))
        self._innovations = self._whiten @ observations[:, 0]

    def expect(self, moment: Floats) -> tuple[float, float]:
        """The mean and standard deviation of the residual at a moment."""
        return self._project(moment)[1:]

    def learn(self, moment: Floats, residual: float, first: bool) -> None:
        """A lone surprise may be a typing error. The third in a row is a new level, as is the `first` of a run."""
        if len(self.observations) >= CAPACITY:
            self.remember(self.observations[-KEPT:])
        projection, mean, deviation = self._project(moment)
        innovation = (residual - mean) / deviation
        side = (innovation > SURPRISE) - (innovation < -SURPRISE)
        self._surprises = self._surprises + side if side * self._surprises > 0 else side
        if side and (first or abs(self._surprises) >= 3):
            self.level, mean, innovation = self.level + residual - mean, residual, 0.0
            self._surprises = -2 * side  # so that the next lab value can take it back
        elif abs(self._surprises) == 1:
            innovation = side * SURPRISE
        # One more row of the inverse Cholesky factor.
        whiten = np.pad(self._whiten, (0, 1))
        whiten[-1] = np.append(-projection @ self._whiten, 1) / deviation
        self._whiten, self._innovations = whiten, np.append(self._innovations, innovation)
        self.observations = np.vstack(
            (self.observations, np.append(mean + innovation * deviation - self.level, moment))
        )

    def _project(self, moment: Floats) -> tuple[Floats, float, float]:
        kernel, embedding = self._kernel, moment[1:]
        projection = self._whiten @ covariance(kernel, *compare(moment[None], self.observations[:, 1:]))[0]
        prior = kernel.offset + kernel.drift + kernel.local
        prior += kernel.slope * float(embedding @ embedding) / max(len(embedding), 1)
        variance = kernel.noise + max(prior - float(projection @ projection), 0)
        return projection, self.level + float(projection @ self._innovations), math.sqrt(variance)
