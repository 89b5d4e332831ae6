"""Sets the band, and how the model learns live, from its errors on samples that it was not fitted to."""

import numpy as np
from msgspec.structs import replace

from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Manifest, Target
from edge_agent.pipeline.predictors.trained.correction import OnlineCorrection
from edge_agent.pipeline.predictors.trained.forecaster import ON_GRID
from edge_agent.pipeline.predictors.trained.residuals import NORMAL_BAND
from edge_agent.training.calibration.lab_simulation import LabSimulation
from edge_agent.training.data.samples import Samples
from edge_agent.training.export.networks import RawOutputs

COVERAGE = 0.9
LEARNING = (0.0, 0.0003, 0.0012, 0.005)
FEW = 5  # a kernel tuned on a handful of errors flatters itself, so its band is widened
VARIANCES = ("noise", "offset", "drift", "local", "slope")


def calibrate(manifest: Manifest, samples: Samples, start: int, answers: RawOutputs, label_every: int) -> Manifest:
    """`answers` are the network's for the samples from `start` on."""
    which, targets = slice(start, start + len(answers.value)), []
    labels = samples.labels[which]
    spreads = answers.spread.reshape(labels.shape)
    members = answers.members.reshape(len(labels), -1, *labels.shape[1:])
    for index, target in enumerate(manifest.targets):
        truth, spread, paths = labels[:, index], spreads[:, index], members[:, :, index]
        floor = 1e-6 * max(abs(target.low), abs(target.high), 1e-6) / float(np.median(spread))
        if manifest.steps:
            target, errors = _tune_forecasts(target, paths, truth, samples, which, index, answers.embedding)
            resolution = _resolution(samples.newest[:, index], target)
            targets.append(replace(target, spread=_widths(np.abs(errors) / spread, floor), resolution=resolution))
        else:
            moments = np.column_stack((samples.at[which], answers.embedding.astype(float)))
            simulation = LabSimulation(moments, np.isfinite(truth[:, 0]), label_every, manifest.step_s)
            residuals = ((truth - paths[:, 0]) / spread)[:, 0]
            targets.append(_tune_estimates(target, simulation, residuals, spread[:, 0], floor))
    return replace(manifest, targets=targets)


def _tune_forecasts(
    target: Target, paths: Floats, truth: Floats, samples: Samples, which: slice, column: int, embedding: Floats
) -> tuple[Target, Floats]:
    """Run the live correction at each rate of learning, side by side. Also returns the errors of the best."""
    member_errors = np.nanmean(np.abs(paths - truth[:, None]), axis=(0, 2)).tolist()
    target = replace(target, error=min(member_errors), member_errors=member_errors)
    trials = [replace(target, learning=rate) for rate in (LEARNING if embedding.size else LEARNING[:1])]
    correction = OnlineCorrection(trials, paths.shape[2], paths.shape[1], embedding.shape[1])
    answers = np.empty((len(trials), *truth.shape))
    steps = zip(samples.newest[which, column], paths, embedding, samples.strides[which].tolist(), strict=True)
    for index, step in enumerate(steps):
        answers[:, index] = correction.apply(*step)
    errors = np.nanmean(np.abs(answers - truth), axis=(1, 2))
    # Later rows differ more from the training rows than these do, so a near tie goes to the one that learns more.
    best = int(np.flatnonzero(errors <= 1.01 * errors.min())[-1])
    return replace(trials[best], error=float(errors[best])), answers[best] - truth


def _resolution(values: Floats, target: Target) -> float:
    """The step between the values that the signal takes, if it is coarse enough to matter beside the errors."""
    moves = np.abs(np.diff(values.astype(float)))
    if not (moves := moves[moves > 0]).size:
        return 0.0
    step = float(f"{np.quantile(moves, 0.05, method='lower'):.4g}")
    places = (values - target.low) / step
    on_grid = np.mean(np.abs(places - places.round()) < ON_GRID) > 0.98
    return step if on_grid and step > target.error / 20 else 0.0


def _widths(sizes: Floats, floor: float) -> list[float]:
    widths = [np.quantile(known, COVERAGE) if (known := size[np.isfinite(size)]).size else 0 for size in sizes.T]
    # A whole-degree sensor mostly stands still for one step, which would leave no band at all.
    floor = max(floor, 0.02 * max(widths), float(np.nanmean(sizes)) / 10)
    return np.maximum.accumulate(np.maximum(widths, floor)).tolist()


def _tune_estimates(
    target: Target, simulation: LabSimulation, residuals: Floats, spread: Floats, floor: float
) -> Target:
    kernel = simulation.tune(residuals, spread)
    left, deviations = simulation.play(kernel, residuals)
    size = max(float(np.quantile(np.abs(left) / deviations, COVERAGE)) / NORMAL_BAND, floor / float(deviations.mean()))
    kernel = replace(kernel, **{name: getattr(kernel, name) * size**2 for name in VARIANCES})
    # Until the first lab value, the band must hold the network's own errors.
    uncorrected = (float(np.nanquantile(np.abs(residuals), COVERAGE)) / NORMAL_BAND) ** 2
    return replace(
        target,
        kernel=replace(kernel, offset=max(kernel.offset, uncorrected - kernel.noise - kernel.drift - kernel.local)),
        spread=[NORMAL_BAND * (1 + FEW / len(left))],
        error=float(np.mean(np.abs(left) * spread[simulation.judged])),
    )
