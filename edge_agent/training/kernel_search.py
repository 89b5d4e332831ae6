"""Finds how an estimator's errors hang together, by rehearsing its lab values in service."""

import numpy as np
from msgspec.structs import asdict, replace
from scipy.linalg import cholesky, solve_triangular

from edge_agent.core.manifest import Kernel
from edge_agent.pipeline.prediction import Floats
from edge_agent.pipeline.trained.residuals import compare, covariance
from edge_agent.training.samples import Indices

MOST_LABELS, MOST_WORK = 400, 300_000  # of one rehearsal; pairs of a label and a sample over all of them
FACTORS = (10, 4, 2)  # each round tries each figure so many times larger and smaller
WORTHWHILE = 0.999


class Rehearsal:
    """One way in which the lab values might have fallen, and the samples on which their effect is judged."""

    def __init__(self, moments: Floats, residuals: Floats, labels: Indices, judged: Indices) -> None:
        self.judged = judged
        self._lessons, self._truth = residuals[labels], residuals[judged]
        self._among, self._across = compare(moments[labels], moments[labels]), compare(moments[labels], moments[judged])
        self._seen = labels[:, None] < judged
        self._sizes = np.square(moments[judged, 1:]).sum(axis=1) / max(moments.shape[1] - 1, 1)

    def play(self, kernel: Kernel) -> tuple[Floats, Floats]:
        """The errors left, and their expected deviations. One factorisation gives every prefix of the lab values."""
        matrix = covariance(kernel, *self._among) + kernel.noise * np.eye(len(self._lessons))
        factor = cholesky(matrix, lower=True, check_finite=False)
        across = np.column_stack((self._lessons, covariance(kernel, *self._across)))
        solved = solve_triangular(factor, across, lower=True, check_finite=False)
        projections = solved[:, 1:] * self._seen
        prior = kernel.offset + kernel.drift + kernel.local + kernel.slope * self._sizes
        variances = kernel.noise + np.maximum(prior - np.square(projections).sum(axis=0), 0)
        return self._truth - solved[:, 0] @ projections, np.sqrt(variances)


def tune_kernel(
    moments: Floats, residuals: Floats, spreads: Floats, label_every: int, step_s: float, floor: float
) -> tuple[Kernel, Floats, Floats]:
    """The kernel that leaves the least error, the errors that it leaves, and their expected deviations."""
    known = np.flatnonzero(np.isfinite(residuals))
    stride = max(round(label_every * len(known) / len(residuals)), 1)
    known = known[-MOST_LABELS * stride :]
    phases = np.unique(np.linspace(0, min(stride, len(known)), 6, endpoint=False).astype(int))
    phases = phases[: max(MOST_WORK * stride // len(known) // 400, 1)]
    thinning = max(len(known) ** 2 * len(phases) // stride // MOST_WORK, 1)
    rehearsals = []
    for phase in phases:
        labels = known[phase::stride]
        judged = np.setdiff1d(known[phase:], labels) if stride > 1 else known[1:]
        rehearsals.append(Rehearsal(moments, residuals, labels, judged[::thinning] if judged.size else known))
    weights = np.concatenate([spreads[rehearsal.judged] for rehearsal in rehearsals])

    def play(kernel: Kernel) -> tuple[Floats, Floats]:
        left, deviations = np.concatenate([rehearsal.play(kernel) for rehearsal in rehearsals], axis=1)
        return left, deviations

    between_s = step_s * stride * len(residuals) / int(np.isfinite(residuals).sum())
    embedded = float(moments.shape[1] > 1)
    start = Kernel(
        noise=0.3, offset=0.1, drift=0.3, drift_s=3 * between_s, local=0.3 * embedded, reach=1,
        local_s=300 * between_s, slope=0.05 * embedded,
    )  # fmt: skip
    # Each figure stays within reach of its start, so that a short recording cannot switch learning off.
    best, least = start, float(np.abs(play(start)[0]) @ weights)
    for factor in FACTORS:
        for name, value in asdict(best).items():
            for candidate in (value * factor, value / factor) if value else ():
                kernel = replace(best, **{name: candidate})
                if (error := float(np.abs(play(kernel)[0]) @ weights)) < WORTHWHILE * least:
                    best, least = kernel, error
                    break
    left, deviations = play(best)
    size = max(float(np.sqrt(np.mean((left / deviations) ** 2))), floor / float(deviations.mean()))
    variances = {name: getattr(best, name) * size**2 for name in ("noise", "offset", "drift", "local", "slope")}
    return replace(best, **variances), left, deviations * size
