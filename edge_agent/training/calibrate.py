"""Sets the band, and how the model learns live, from its errors on samples that it was not fitted to."""

import numpy as np
from msgspec.structs import replace

from edge_agent.core.manifest import Manifest
from edge_agent.training.export import Answers
from edge_agent.training.kernel_search import tune_kernel
from edge_agent.training.samples import Samples

COVERAGE = 0.9


def calibrate(manifest: Manifest, samples: Samples, start: int, answers: Answers, label_every: int) -> Manifest:
    """`answers` are the network's for the samples from `start` on."""
    which = slice(start, start + len(answers.value))
    labels = samples.labels[which]
    errors = labels - answers.value.reshape(labels.shape)
    spreads = answers.spread.reshape(labels.shape)
    targets = []
    for index, target in enumerate(manifest.targets):
        residuals = errors[:, index] / spreads[:, index]
        floor = 1e-6 * max(abs(target.low), abs(target.high), 1e-6) / float(np.median(spreads[:, index]))
        if manifest.steps:
            sizes = np.abs(residuals)
            spread = [
                np.quantile(known, COVERAGE) if (known := size[np.isfinite(size)]).size else 0 for size in sizes.T
            ]
            # A whole-degree sensor mostly stands still for one step, which would leave no band at all.
            floor = max(floor, 0.02 * max(spread), float(np.nanmean(sizes)) / 10)
            spread = np.maximum.accumulate(np.maximum(spread, floor)).tolist()
            targets.append(replace(target, spread=spread, error=float(np.nanmean(np.abs(errors[:, index])))))
        else:
            moments = np.column_stack((samples.at[which], answers.embedding))
            kernel, left, deviations = tune_kernel(
                moments, residuals[:, 0], spreads[:, index, 0], label_every, manifest.step_s, floor
            )
            width = max(float(np.quantile(np.abs(left) / deviations, COVERAGE)), 1.0)
            error = float(np.abs(left).mean() * np.median(spreads[:, index]))
            targets.append(replace(target, spread=[width], error=error, kernel=kernel))
    return replace(manifest, targets=targets)
