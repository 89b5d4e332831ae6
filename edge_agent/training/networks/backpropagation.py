"""A network of one sigmoid layer, trained by full-batch gradient descent with a rate that adapts to the error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from edge_agent.core.arrays import Singles

FIRST_RATE, RISE, FALL = 0.047, 1.5, 0.5
GOAL, ITERATIONS, UNCHANGED = 0.01, 1000, 6
_SMOOTH = 0.03**2  # rounds the corner of the absolute error, so that its gradient does not jump


@dataclass(frozen=True, eq=False)
class Perceptron:
    """The inputs end with a constant 1. Without `skip`, the outputs are sigmoids too, and the error is squared."""

    inward: Singles
    outward: Singles
    bias: Singles
    skip: Singles | None = None

    def answer(self, x: Singles) -> tuple[Singles, Singles]:
        """The outputs, and the hidden layer."""
        hidden = expit(x @ self.inward)
        if self.skip is None:
            return expit(hidden @ self.outward + self.bias), hidden
        hidden -= 0.5
        return hidden @ self.outward + self.bias + x @ self.skip, hidden

    def slope(self, x: Singles, y: Singles) -> tuple[float, list[Singles]]:
        """The mean error, and the gradient of the error summed over the outputs. NaN in `y` is skipped."""
        outputs, hidden = self.answer(x)
        known = np.isfinite(y)
        misses = np.where(known, outputs - y, 0)
        if self.skip is None:
            losses, back, gain = misses**2, 2 * misses * outputs * (1 - outputs), hidden * (1 - hidden)
        else:
            losses = np.sqrt(misses**2 + _SMOOTH)
            back, gain = misses / losses, 0.25 - hidden**2
        back /= len(x)
        gradient = [x.T @ (back @ self.outward.T * gain), hidden.T @ back, back.sum(axis=0)]
        return float(losses.mean(where=known, dtype=float)), gradient + ([] if self.skip is None else [x.T @ back])

    def moved(self, gradient: list[Singles], rate: float) -> Perceptron:
        parts = (self.inward, self.outward, self.bias, self.skip)
        return Perceptron(*(part - rate * slope for part, slope in zip(parts, gradient, strict=False)))  # type: ignore[operator]


def backpropagate(
    network: Perceptron,
    x: Singles,
    y: Singles,
    iterations: int = ITERATIONS,
    adaptive: bool = True,
    watch: Callable[[int, Perceptron], None] = lambda iteration, network: None,
) -> tuple[Perceptron, list[float]]:
    """The trained network, and the error after each iteration. An adaptive step that raises the error is undone."""
    rate, unchanged = FIRST_RATE, 0
    error, gradient = network.slope(x, y)
    errors = [error]
    while len(errors) <= iterations and error > GOAL and unchanged < UNCHANGED:
        tried = network.moved(gradient, rate)
        tried_error, tried_gradient = tried.slope(x, y)
        unchanged = unchanged + 1 if abs(tried_error - error) <= 1e-7 * error else 0
        if adaptive:
            rate *= RISE if tried_error < error else FALL
        if tried_error < error or not adaptive:
            network, error, gradient = tried, tried_error, tried_gradient
        errors.append(error)
        watch(len(errors) - 1, network)
    return network, errors
