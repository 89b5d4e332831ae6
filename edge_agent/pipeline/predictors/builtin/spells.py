"""How much longer a rise or a fall can be trusted to last."""

import numpy as np

from edge_agent.pipeline.predictors.prediction import Floats

TURN_SHARE = 0.1  # of a spell's swing: going back this far ends it
TURN_ERRORS, LEVEL_ERRORS = 4, 1.5  # the least turn, and the most that still counts as level, in sample errors
LONGEST_PRECEDENT = 3  # horizons; a longer spell is no duty cycle
OUTLAST = 2.0  # a spell that has passed its precedent is trusted for this many times its excess


class Spells:
    """Under a duty cycle each rise heads far above the limit and stops short, about as late as the last one did.

    Vectorised over signals. Time is counted in steps.
    """

    def __init__(self, signals: int, horizon: float) -> None:
        self._longest = LONGEST_PRECEDENT * horizon
        self.state = np.zeros((signals, 7))
        self._direction, self._start, self._extreme, self._age, self._since_extreme = self.state.T[:5]
        self._last = self.state.T[5:]  # how long the last spell in this direction took, and the last in the other

    def restart(self, signal: int, value: float) -> None:
        self.state[signal] = -1, value, value, 0, 0, 0, 0

    def follow(self, level: Floats, error: Floats) -> None:
        back = self._direction * (self._extreme - level)
        self._age += 1
        self._since_extreme += 1
        self._since_extreme *= back > LEVEL_ERRORS * error
        np.copyto(self._extreme, level, where=back < 0)
        turned = back > np.maximum(TURN_ERRORS * error, TURN_SHARE * np.abs(self._extreme - self._start))
        for signal in turned.nonzero()[0]:
            direction, _, extreme, age, since, _, other = self.state[signal].tolist()
            self.state[signal] = -direction, extreme, level[signal], since, 0, other, age - since

    def remaining(self, heading: Floats) -> Floats:
        """For a move with the sign of `heading`: the present spell, or one that begins now."""
        same = heading * self._direction > 0
        last = np.where(same, self._last[0], self._last[1])
        excess = self._age * same - last
        return np.where(last > self._longest, np.inf, np.maximum(-excess, OUTLAST * excess))
