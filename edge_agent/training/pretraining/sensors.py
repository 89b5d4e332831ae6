"""What a random sensor, polled at a random rate, makes of a true temperature."""

import numpy as np
from numpy.random import Generator

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS
from edge_agent.training.pretraining.loads import chance, spread


class Sensor:
    def __init__(self, random: Generator, size: float, unrest: float) -> None:
        self._random = random
        shot = spread(random, 0.3, 10) if chance(random, 0.1) else spread(random, 0.005, 0.3) * chance(random, 0.13)
        self._swing = size * shot  # with each shot or stroke
        self._noise = size * spread(random, 0.0002, 0.015) * unrest**0.5
        self._grain = size * spread(random, 0.001, 0.08) * chance(random, 0.7)
        self.polls = spread(random, 1, 7) if chance(random, 0.72) else spread(random, 1 / 8, 1)  # in a step
        if shot > 0.1:
            self.polls = spread(random, 4, 25)

    def read(self, true: Floats, restart: Mask) -> tuple[Floats, Floats, Floats, Floats, Mask]:
        """For each step: the last reading; the latest, mean and peak as the daemon has them; whether it was polled."""
        steps = np.arange(len(true))
        times = np.arange(0, steps[-1], 1 / self.polls)
        at_gaps = [*restart.nonzero()[0], *restart[1:].nonzero()[0], steps[-1]]
        times = np.union1d(times[~restart[np.ceil(times).astype(int)]], at_gaps)
        values = self._distort(np.interp(times, steps, true), times, restart[np.ceil(times).astype(int)])
        if self.polls >= 1:  # a step ends with the poll that is nearest to its end
            ends = np.round(np.interp(steps, times, np.arange(len(times)))).astype(int)
        else:
            ends = times.searchsorted(steps + 0.5) - 1
        last, polled = np.unique(ends, return_index=True)
        first = np.append(0, last[:-1] + 1)
        series = values[last], np.add.reduceat(values, first) / (last - first + 1), np.maximum.reduceat(values, first)
        latest, mean, peak = (np.interp(steps, polled, each) for each in series)
        return values[ends], latest, mean, peak, np.isin(steps, polled)

    def _distort(self, values: Floats, times: Floats, restart: Mask) -> Floats:
        random, polls = self._random, np.arange(len(times))
        values += self._noise * random.normal(size=len(times))
        if self._swing:
            period = spread(random, 0.7, 8) if chance(random, 0.8) else STEPS / int(random.integers(3, 30))
            if chance(random, 0.5):  # in step with the polls, so that each peak is caught alike
                period = max(round(period * self.polls), 2) / self.polls
            phase, crest = (times / period + random.random()) % 1, random.uniform(0.02, 0.5)
            shape = [-0.4, 0.6, random.uniform(-0.2, 0.1), -0.4]
            values += self._swing * np.interp(phase, [0, crest, (1 + crest) / 2, 1], shape)
        if self.polls > 1 and chance(random, 0.07):  # a source that updates more slowly than it is polled
            every = int(spread(random, 1, 6) * self.polls)
            values = values[np.maximum(polls // every * every, np.maximum.accumulate(polls * restart))]
        return np.round(values / self._grain + random.random()) * self._grain if self._grain else values
