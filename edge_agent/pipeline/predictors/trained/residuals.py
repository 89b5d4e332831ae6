"""What lab values have taught about an estimator's error: a Gaussian process over time and the embedding.

It is a Kalman filter on the bias, online kernel regression and online linear correction in one, and it does not
mind in which order the lab values arrive. Outside the inputs of training it expects an error in proportion to how far
outside they are, so the band widens there until a lab value has shown how large that error is. Each cold start
brings such an error of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Kernel
from edge_agent.pipeline.predictors.trained.history import StepRecords

CAPACITY, KEPT = 384, 288  # lab values remembered; when full, the oldest quarter goes
COLD_SHARE, COLD_STEPS = 0.9, 30  # so much of a cold start's error lasts, for about so long
USUAL_MISS, SCALE_MEMORY = 0.8, 16  # in standard deviations, and in lab values
FIRST_SCALE_MEMORY = 4  # the band from training is soon outweighed, since 16 lab values may take weeks
NORMAL_BAND = 1.645  # standard deviations that hold 90%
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


def lab_dtype(step: list[tuple[Any, ...]]) -> np.dtype[np.void]:
    """A lab value with the step that it belongs to. One that is `trusted` is believed however surprising it is."""
    return np.dtype([*step, ("sampled_at", "f8"), ("value", "f8"), ("residual", "f4"), ("trusted", "?")])


class Moment(NamedTuple):
    """What the error of an estimate depends on. The fields are those of a step in the history."""

    at: float
    cold_error: float
    excess: Floats | None
    embedding: Floats

    @classmethod
    def of(cls, step: np.void) -> Moment:
        fields: Any = step[list(cls._fields)].item()
        at, cold_error, excess, embedding = fields
        return cls(at, cold_error, excess if excess.any() else None, embedding)


class Residuals:
    """A residual is a lab value less the network's answer, in the network's spreads."""

    def __init__(self, kernel: Kernel, dtype: np.dtype[np.void], step_s: float) -> None:
        self._cold_s = COLD_STEPS * step_s
        self._kernel, self._size = kernel, max(dtype["embedding"].shape[0], 1)
        self._labs = np.zeros(CAPACITY, dtype)
        self._at, self._squares, self._innovations = np.zeros((3, CAPACITY))
        self._embeddings, self._excesses = (np.zeros(self._labs[name].shape) for name in ("embedding", "excess"))
        self._whiten = np.zeros((CAPACITY, CAPACITY))  # the inverse of the covariance's Cholesky factor
        self.relearn(self._labs[:0])

    @property
    def labs(self) -> StepRecords:
        return self._labs[: self._count]

    def relearn(self, labs: StepRecords) -> None:
        """Forget everything, and learn from these in their order."""
        self._count, self._level = 0, 0.0
        self.scale = 1.0  # recent misses, over what the kernel expects
        self._surprises = 0  # in a row and on one side; negative when below
        for lab in labs.copy():
            self.learn(lab)

    def expect(self, moment: Moment) -> tuple[float, float]:
        """The mean and standard deviation of the residual."""
        return self._project(moment)[1:]

    def learn(self, lab: np.void) -> None:
        """A lone surprise may be a poor sample. The third in a row is a new level."""
        if self._count == CAPACITY:
            kept = self._labs[-KEPT:]
            kept["trusted"][0] = True  # the level must outlive the lab values that set it
            self.relearn(kept)
        count, residual = self._count, float(lab["residual"])
        projection, mean, deviation = self._project(Moment.of(lab))
        innovation = (residual - mean) / deviation
        memory = min(FIRST_SCALE_MEMORY + count, SCALE_MEMORY)
        self.scale += (min(abs(innovation) / USUAL_MISS, SURPRISE * self.scale) - self.scale) / memory
        self.scale = max(self.scale, 0.25)
        side = (innovation > SURPRISE) - (innovation < -SURPRISE)
        self._surprises = self._surprises + side if side * self._surprises > 0 else side
        if side and (lab["trusted"] or abs(self._surprises) >= 3):
            self._level, innovation = self._level + residual - mean, 0.0
            self._surprises = -2 * side  # so that the next lab value can take it back
        elif abs(self._surprises) == 1:
            innovation = side * SURPRISE
        self._whiten[count, :count] = projection @ self._whiten[:count, :count] / -deviation
        self._whiten[count, count], self._innovations[count] = 1 / deviation, innovation
        self._labs[count], self._at[count] = lab, lab["at"]
        self._embeddings[count], self._excesses[count] = lab["embedding"], lab["excess"]
        self._squares[count] = self._embeddings[count] @ self._embeddings[count] / self._size
        self._count += 1

    def _project(self, moment: Moment) -> tuple[Floats, float, float]:
        at, cold_error, excess, embedding = moment
        kernel, count, embedding = self._kernel, self._count, embedding.astype(float)
        square = float(embedding @ embedding) / self._size
        products = self._embeddings[:count] @ embedding / self._size
        distances = np.abs(self._squares[:count] + square - 2 * products)
        apart_s = np.abs(self._at[:count] - at)
        shared = covariance(kernel, apart_s, distances, products)
        prior = kernel.offset + kernel.drift + kernel.local + kernel.slope * square
        if excess is not None:
            excess = excess.astype(float)
            shared += self._excesses[:count] @ excess
            prior += float(excess @ excess)
        if cold_error:
            shared += COLD_SHARE * cold_error * self.labs["cold_error"] * np.exp(apart_s / -self._cold_s)
            prior += cold_error**2
        projection = self._whiten[:count, :count] @ shared
        variance = kernel.noise + max(prior - float(projection @ projection), 0)
        return projection, self._level + float(projection @ self._innovations[:count]), math.sqrt(variance)
