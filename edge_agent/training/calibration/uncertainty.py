"""Measures when an estimator is not to be trusted: outside its inputs, just after a start, and without lab values."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Direction, Manifest
from edge_agent.inference.runner import Runner
from edge_agent.inference.window import RESTART
from edge_agent.pipeline.predictors.trained.ranges import span_of
from edge_agent.training.data.problem import Problem
from edge_agent.training.data.samples import Samples

STARTS, WARM_STEPS = 16, 16


def with_uncertainty(manifest: Manifest, problem: Problem, folder: Path) -> Manifest:
    """`folder` holds the finished network."""
    if manifest.steps:
        return manifest
    samples, targets = problem.samples, []
    for index, (target, errors) in enumerate(
        zip(manifest.targets, _cold_errors(manifest, samples, folder), strict=True)
    ):
        every = max(problem.label_every, len(samples) / np.isfinite(samples.labels[:, index]).sum())
        # A recording in which every row was measured does not say how often that will happen in service.
        known = problem.options.label_every or every >= 2
        targets.append(replace(target, cold_errors=errors.tolist(), lab_every=float(every) if known else 0))
    return replace(manifest, targets=targets, directions=_directions(manifest, samples))


def _directions(manifest: Manifest, samples: Samples) -> list[Direction]:
    """The narrow principal axes of the inputs. The ranges of the inputs themselves already bound the wide ones."""
    lows, highs, spans = np.array([(each.low, each.high, span_of(each)) for each in manifest.inputs]).T
    inputs = samples.newest[:, :-1].clip(lows, highs).astype(float)
    centred = (inputs - inputs.mean(axis=0)) / spans
    axes = np.linalg.eigh(centred.T @ centred)[1].T / spans
    return [
        Direction(weights=axis.tolist(), low=float(places.min()), high=float(places.max()))
        for axis, places in zip(axes, axes @ inputs.T, strict=True)
        if np.ptp(places) < 0.5
    ]


def _cold_errors(manifest: Manifest, samples: Samples, folder: Path) -> Floats:
    """Targets x ages of 1, 2, 4... steps: how far a model that has just started is from one that never stopped."""
    length = min(manifest.window, len(samples) // 3)
    warm = min(WARM_STEPS, length)  # for carried states
    starts = np.linspace(length, len(samples) - length, STARTS).astype(int)
    runner = Runner(folder, manifest, 2 * STARTS)  # the first half is stopped, and the second is not
    runner.window[:] = np.tile(samples.windows(starts - warm), (2, 1, 1))
    errors = []
    for step in range(-warm, length):
        runner.newest[:] = np.tile(samples.newest[starts + step], (2, 1))
        for stream in range(STARTS if step == 0 else 0):
            runner.bridge(stream, RESTART)
        runner.run()
        if step >= 0 and (step + 1).bit_count() == 1:
            squares = np.square(runner.value[:STARTS] - runner.value[STARTS:])
            errors.append(np.sqrt(squares.mean(axis=0)))
        runner.advance()
    return np.array(errors, float).T
