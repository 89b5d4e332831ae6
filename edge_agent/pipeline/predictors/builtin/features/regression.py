"""A ridge regression on the signal's own past: from its shape now to its change over the next horizon."""

import numpy as np

from edge_agent.core.arrays import Floats

MEMORY = 600  # lessons
RIDGE, RIDGE_AT_FIRST = 0.001, 30.0


class Regression:
    """Its own arrays have the rows first, as the solver wants them."""

    def __init__(self, rows: int, inputs: int, outputs: int) -> None:
        self.moments = np.zeros((rows, inputs, inputs + outputs))
        self.weights = np.zeros((rows, outputs, inputs))
        self._inputs = inputs

    def learn(self, inputs: Floats, outputs: Floats, weight: Floats) -> None:
        """A row of no weight neither learns nor forgets."""
        self.moments *= 1 - (weight > 0)[:, None, None] / MEMORY
        self.moments += (inputs * weight).T[:, :, None] * np.concatenate([inputs, outputs]).T[:, None]

    def solve(self, lessons: Floats) -> None:
        gram, diagonal = self.moments[:, :, : self._inputs].copy(), np.arange(self._inputs)
        squares = gram[:, diagonal, diagonal]
        squares = squares + 0.01 * squares.mean(axis=1, keepdims=True)  # an input that has hardly moved earns no weight
        experience = (1 + lessons[:, None]) ** 2
        ridge = RIDGE + RIDGE_AT_FIRST / experience
        gram[:, diagonal, diagonal] += squares * ridge + 1e-200
        self.weights[:] = np.linalg.solve(gram, self.moments[:, :, self._inputs :]).swapaxes(1, 2)

    def predict(self, inputs: Floats) -> Floats:
        return np.vecdot(self.weights, inputs.T[:, None]).T
