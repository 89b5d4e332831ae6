"""Random simulated plants: a load, the heat that it makes, faults, a sensor, and limits that someone might set.

They decide all that the network believes. A rise in them may level off short of the limit, or may be a fault that keeps
going; both must be common, or the network learns to ignore the one or to fear the other. Times are in horizons.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge_agent.core.arrays import Floats, Mask
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS
from edge_agent.training.pretraining.loads import chance, draw_load, drift, hunting, jobs, lag, spread
from edge_agent.training.pretraining.sensors import Sensor

LIFE = 128 * STEPS
CLOCK = np.arange(LIFE)


class RandomPlant(NamedTuple):
    """All but the last two have a value for each step."""

    reading: Floats  # the last that the sensor gave
    latest: Floats  # the same, but interpolated where a poll takes several steps
    mean: Floats
    peak: Floats
    fresh: Mask  # a poll ends in this step
    drivers: Floats
    restart: Mask
    faulty: Mask
    limits: Floats
    facts: Floats  # as `Features` takes them


def draw_plant(random: Generator, drivers: int, watched: int) -> RandomPlant:
    """Its faults begin within the first `watched` steps."""
    runs, body, other = _runs(random), ThermalBody(random), draw_load(random, LIFE)
    on_trial = chance(random, 0.25 if watched < LIFE else 0.03)  # switched on once, and left to warm up
    load = 1.0 * (random.uniform(-0.5, 0.8) * watched <= CLOCK) if on_trial else _work(random, runs)
    heat = load ** random.uniform(0.8, 2) + chance(random, 0.4 * (not on_trial)) * spread(random, 0.03, 0.7) * other
    healthy = body.respond(heat, runs, cold=random.random() ** 0.5)
    if chance(random, 0.25):
        healthy = _regulate(random, healthy, lag(heat, body.probe * spread(random, 1, 10)))
    size = float(np.ptp(healthy)) + 0.05
    unrest = spread(random, 0.003, 0.3) * chance(random, 0.6) if chance(random, 0.9 if on_trial else 0.2) else 1
    healthy = healthy + size * unrest * _disturbance(random, heat)
    if chance(random, 0.25 if on_trial else 0.05):  # a probe is moved, or a register written by hand
        healthy += (
            size * spread(random, 0.1, 100 if on_trial else 2) * jobs(random, LIFE) * (random.integers(watched) < CLOCK)
        )
    sign = -1 if chance(random, 0.08) else 1
    fault: Floats = np.zeros(LIFE)
    if chance(random, 0.5):
        runs, fault = _faults(random, body, runs, heat, size, watched, 1 if on_trial else 0.45)
    sensor, restart = Sensor(random, size, unrest), np.isin(CLOCK, runs) | (random.integers(8) > CLOCK)
    read = sensor.read(sign * healthy + size * fault, restart)
    told = [load if chance(random, 0.85) else draw_load(random, LIFE), other, load * other, drift(random, LIFE, 5)]
    noise = np.array([spread(random, 0.002, 0.4) for _ in range(drivers)]) * random.normal(size=(LIFE, drivers))
    limits = _limits(
        random, read[1], read[3], fault, max(size, float(np.ptp(healthy))), chance(random, 0.25 if on_trial else 0.7)
    )
    return RandomPlant(
        *read, np.array(told).T[:, :drivers] + noise, restart, fault > 0, limits, np.array([sign, sensor.polls])
    )


class ThermalBody:
    """A few thermal masses, and a probe behind them."""

    def __init__(self, random: Generator) -> None:
        self._random, main = random, spread(random, 0.15, 6)
        self.probe = min(main * spread(random, 0.01, 0.5), 0.5)
        self._masses = [(1.0, main)]
        if chance(random, 0.6):
            self._masses.append((spread(random, 0.03, 0.7), main * spread(random, 0.02, 0.4)))
        if chance(random, 0.6):
            self._masses.append((spread(random, 0.05, 1), main * spread(random, 2, 12)))

    def respond(self, heat: Floats, runs: list[int], cold: float = 1) -> Floats:
        """`cold` is the share of runs that start from cold."""
        parts, total = [], sum(gain for gain, _ in self._masses)
        for first, last in pairwise([*runs, LIFE]):
            usual = heat[first : first + STEPS].mean()
            start = float(usual * self._random.uniform(0.3, 1.1) * chance(self._random, 1 - cold))
            shares = [gain / total * lag(heat[first:last], tau, start) for gain, tau in self._masses]
            mixed = np.stack(shares).sum(axis=0)
            parts.append(lag(mixed, self.probe, start))
        return np.concatenate(parts)


def _runs(random: Generator) -> list[int]:
    """The first step after each gap."""
    if chance(random, 0.4):
        return [0]
    ends = np.cumsum((2 + spread(random, 5, 50) * random.lognormal(0, random.uniform(0.05, 0.7), 40)) * STEPS)
    return [0, *ends[ends < LIFE - 3 * STEPS].astype(int).tolist()]


def _work(random: Generator, runs: list[int]) -> Floats:
    """From run to run the load may be heavier or of another kind, start late, or grow harder as the run goes on."""
    load, varied, idling = draw_load(random, LIFE), spread(random, 0.01, 0.4), random.choice([0, 0, 0.3, 1])
    changing, tiring = 0.4 * chance(random, 0.3), chance(random, 0.2) * spread(random, 0.2, 3)
    for first, last in pairwise([*runs, LIFE]):
        if chance(random, changing):
            load[first:] = draw_load(random, LIFE - first)
        if chance(random, idling):
            load[first : first + int(spread(random, 0.3, 12) * STEPS)] = 0
        late = np.linspace(0, 1, last - first) ** random.uniform(2, 15)
        load[first:last] *= random.lognormal(0, varied) * (1 + tiring * random.random() * late)
    if chance(random, 0.4):
        load *= np.exp(spread(random, 0.05, 0.6) * drift(random, LIFE, spread(random, 0.02, 0.3)))
    if chance(random, 0.6):  # most machines have a full load, and reach it often
        load = np.minimum(load, max(np.quantile(load, random.uniform(0.7, 0.98)), 0.3 * load.max()))
    return load


def _regulate(random: Generator, free: Floats, heat: Floats) -> Floats:
    """A thermostat or fan takes most of the rise above its setting, and hunts."""
    span = np.ptp(free) + 1e-6
    setting, softness = np.quantile(free, random.uniform(0.03, 0.6)), span * spread(random, 0.003, 0.1)
    excess = softness * np.logaddexp(0, (free - setting) / softness)
    unrest = random.random() * hunting(random, LIFE, spread(random, 0.3, 4))
    unrest += 3 * random.random() * (heat - lag(heat, 2))
    unrest += random.random() * lag(drift(random, LIFE, spread(random, 0.1, 2)), 0.1)
    held = free - excess * (1 - spread(random, 0.01, 0.3))
    return held + np.tanh(excess / softness) * span * spread(random, 0.003, 0.04) * unrest


def _disturbance(random: Generator, heat: Floats) -> Floats:
    """Weather, draughts, knocks, a cycling cooler, and changes that nobody reports."""
    total = spread(random, 0.002, 0.15) * lag(drift(random, LIFE, spread(random, 3, 60)), spread(random, 0.05, 3))
    # Real unrest comes in spells, and mostly under load. A brief jump is seldom the start of anything.
    spells = np.exp(random.uniform(0, 1.2) * drift(random, LIFE, spread(random, 0.2, 10)))
    spells *= (lag(heat, 0.3) / (heat.max() + 1e-9) + 0.02) ** random.choice([0, 0, 1, 2])
    mean_square = np.square(spells).mean()
    spells /= np.sqrt(mean_square)
    draughts = spells * drift(random, LIFE, spread(random, 0.02, 1.5))
    total += spread(random, 0.0003, 0.03) * lag(draughts, spread(random, 0.01, 0.15))
    if chance(random, 0.5):
        knocked = random.random(LIFE) < spread(random, 0.05, 4) / STEPS * spells
        knocks = knocked * random.normal(random.uniform(-1, 1.5), 1, LIFE)
        pulses = lag(lag(knocks, spread(random, 0.02, 0.6)), spread(random, 0.01, 0.15))
        total += spread(random, 0.01, 0.35) * pulses / (np.abs(pulses).max() + 1e-9)
    if chance(random, 0.25):
        total += spread(random, 0.002, 0.08) * hunting(random, LIFE, spread(random, 0.3, 6))
    if chance(random, 0.3):
        total += spread(random, 0.02, 0.4) * lag(jobs(random, LIFE), spread(random, 0.1, 3), 1)
    return total


def _faults(
    random: Generator, body: ThermalBody, runs: list[int], heat: Floats, size: float, watched: int, shortest: float
) -> tuple[list[int], Floats]:
    """Rises beyond the healthy, in units of its `size`. Each ends with a stop."""
    fault, stops = np.zeros(LIFE), [-1]
    onsets = np.sort(random.uniform(-0.1 * watched, watched, random.choice([1, 1, 2])))
    for onset in onsets.clip(0).astype(int).tolist():
        if onset <= stops[-1]:
            continue
        runaway, length = chance(random, 0.55), spread(random, shortest, 14) * STEPS
        stop = min(onset + int(length) + STEPS * (1 if runaway else int(random.integers(2, 12))), LIFE)
        time, extra = np.arange(1, stop - onset + 1) / length, np.zeros(LIFE)
        usual = heat[max(onset - 4 * STEPS, 0) : onset + 1]
        if usual.max() > 1.3 * usual.mean() and chance(random, 0.3):  # a heater or a cycle sticks at full load
            extra[onset:stop] = np.maximum(usual.max() - heat[onset:stop], 0)
            fault[onset:stop] = body.respond(extra, [0])[onset:stop] / size
        elif runaway:
            power = 1 if chance(random, 0.75) else random.uniform(1.2, 3)
            rise = np.minimum(time**power, 4)
            fault[onset:stop] = spread(random, 0.5, 6) * lag(rise, body.probe * random.random() ** 3 + 1e-3)
        else:  # the cooling fails, at once or by degrees, and the same work makes more heat
            extra[onset:stop] = np.minimum(time * spread(random, 1, 20), 1) * (
                heat[onset:stop] + spread(random, 0.01, 1)
            )
            rise = body.respond(extra, [0])[onset:stop]
            fault[onset:stop] = spread(random, 0.4, 2.5) * rise / rise.max()
        stops.append(stop)
    return sorted({*runs, *stops[1:]} - {LIFE}), fault


def _limits(random: Generator, latest: Floats, peak: Floats, fault: Floats, size: float, tight: bool) -> Floats:
    """Some that only a fault reaches; if `tight`, also some that healthy work reaches now and then."""
    healthy = (fault == 0) | (CLOCK == 0)
    top = float(peak[healthy].max())
    if peak.max() > top:
        roomy = top + (peak.max() - top) * np.array([spread(random, 0.06, 0.4), *random.uniform(0.25, 0.9, 2)])
    else:
        roomy = top + size * np.array([spread(random, 0.02, 0.2), spread(random, 0.1, 0.6), 3])
    near = np.quantile(latest[healthy], [1 - spread(random, 0.005, 0.15) for _ in range(3)])
    return np.concatenate([near if tight else roomy, roomy]) - 1e-9
