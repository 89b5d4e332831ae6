"""Splits samples by time and scales their truth, so that every method starts from a problem that real plants allow."""

import dataclasses

import numpy as np

from edge_agent.core.arrays import Floats, Indices
from edge_agent.core.errors import UserError
from edge_agent.core.manifest import Manifest
from edge_agent.training.data.problem import Problem, Progress, Scaling
from edge_agent.training.data.samples import Samples
from edge_agent.training.options import TrainingOptions

FIT_SHARE, CHECK_SHARE = 0.65, 0.2  # the rest is seen by nothing but the report
LEAST_LABELLED = 30


def split_problem(
    samples: Samples, manifest: Manifest, options: TrainingOptions, progress: Progress, source: str
) -> tuple[Problem, Indices]:
    """The problem, and the held-out samples that follow it."""
    known = np.isfinite(samples.labels)
    usable = known[:, :, -1].sum(axis=0)
    if usable.min(initial=len(samples)) < LEAST_LABELLED:
        name = manifest.targets[int(usable.argmin())].name
        what = f'followed by "{name}" {manifest.steps} steps later' if manifest.steps else f'with a value of "{name}"'
        cause = f"only {usable.min()} rows are complete and {what}, and training needs {LEAST_LABELLED}"
        raise UserError(
            source, cause, "Give a longer recording, look less far, or leave out or --hold inputs that are often empty"
        )
    labelled = np.flatnonzero(known.any(axis=(1, 2)))
    fit, check, held_out = np.split(
        labelled, (np.array((FIT_SHARE, FIT_SHARE + CHECK_SHARE)) * len(labelled)).astype(int)
    )
    for part in (fit, check, held_out):
        if not (present := known[part].any(axis=(0, 2))).all():
            cause = f'"{manifest.targets[int(present.argmin())].name}" is missing from a long part of the recording'
            raise UserError(source, cause, "Train a model of its own for that target")
    truth = samples.labels.reshape(len(samples), -1)
    problem = Problem(manifest, options, samples, truth, _scaling(samples, manifest, fit), fit, check, progress)
    return problem, held_out


def on_all_samples(problem: Problem, held_out: Indices) -> Problem:
    everything = np.concatenate((problem.fit, problem.check, held_out))
    return dataclasses.replace(problem, fit=everything, check=everything[:0])


def _scaling(samples: Samples, manifest: Manifest, fit: Indices) -> Scaling:
    labels, targets = samples.labels[fit], np.arange(len(manifest.targets))
    lows, highs = np.array([(target.low, target.high) for target in manifest.targets]).T[..., None]
    labels = labels.clip(lows, highs)
    floor = 1e-6 * np.nanmax(np.abs(labels), axis=(0, 2)) + 1e-12
    if not manifest.steps and _is_multiplicative(labels[:, :, 0], samples.labels):
        logs = np.log(labels)
        return Scaling(np.nanmedian(logs, axis=(0, 2)), np.nanstd(logs, axis=(0, 2)), log=True)
    if not manifest.steps:
        return Scaling(np.nanmedian(labels, axis=(0, 2)), np.maximum(np.nanstd(labels, axis=(0, 2)), floor))
    changes = labels - samples.newest[fit][:, targets, None].clip(lows, highs)
    # One scale for all of a target's steps, so that the loss weighs them as the user's error does.
    scale = np.maximum(1.5 * np.nanmean(np.abs(changes), axis=(0, 2)), floor)
    origins = np.repeat(targets, manifest.steps)
    return Scaling(np.zeros(len(origins)), scale[origins], origins)


def _is_multiplicative(fitted: Floats, everything: Floats) -> bool:
    """Whether the targets' logarithms are clearly nearer to normal than they are (Box-Cox), as a force's often are."""
    if np.nanmin(everything) <= 0 or not np.nanstd(fitted, axis=0).all():
        return False
    logs = np.log(fitted)
    return bool(np.mean(np.log(np.nanstd(fitted, axis=0) / np.nanstd(logs, axis=0)) - np.nanmean(logs, axis=0)) > 0.05)
