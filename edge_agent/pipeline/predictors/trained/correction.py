"""Lets a forecaster follow a new die or a new season. Vectorised over series.

Members are weighed by their recent errors, and recursive regression on the embedding takes out what the blend still
misses. Both forget, and the regression is held to zero by a penalty, so neither can run away.
"""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Target
from edge_agent.pipeline.predictors.trained.state import Columns

BATCH = 12  # steps between updates
WEIGHT_MEMORY, KEENNESS = 200, 20.0  # in steps; a member 5% worse than the best counts 1/e as much
TRIM = 0.3  # the share of the weight that is dropped at each end, so that one wild member cannot move the path
MEMORY, REACH, GAIN = 700, 0.55, 1.5  # in steps; a miss counts up to this share of the usual error; then so many times


class OnlineCorrection:
    def __init__(self, targets: Sequence[Target], steps: int, members: int, embedding_size: int) -> None:
        series, size, depth = len(targets), embedding_size + 1, BATCH + steps
        self._usual = np.array([max(target.error, 1e-30) for target in targets])[:, None]
        self._learning = np.array([target.learning for target in targets])[:, None, None]
        self._learns = bool(self._learning.any())
        self._errors = np.array([(target.member_errors + [0.0] * members)[:members] for target in targets])
        self._gram = np.zeros((series, size, size) if self._learns else (series, 0, 0), np.float32)
        self._slopes = np.zeros((series, size, steps))
        self._learnt: dict[str, Floats] = {"member_errors": self._errors, "gram": self._gram, "slopes": self._slopes}
        self._weigh()
        # The latest steps, oldest first. Those whose whole path has come true are learnt from, and then dropped.
        self._now = np.full((series, depth), np.nan)
        self._members = np.zeros((series, depth, members if members > 1 else 0, steps))
        self._answers = np.zeros((series, depth, steps))
        self._embeddings = np.ones((series, depth, size))
        self._truths: Floats = np.lib.stride_tricks.sliding_window_view(self._now[:, 1:], steps, axis=1)
        self._filled = steps
        self.disagreement = np.ones(series)  # of the latest paths: above 1 when the members disagree more than usual
        self._usual_range, self._blended = np.zeros(series), 0
        self._series = np.arange(series)[:, None, None]
        self._value, self._shift = np.empty((series, steps)), np.empty((series, 1, steps))
        self._value_as_rows = self._value[:, None]

    def apply(self, now: Floats, members: Floats, embedding: Floats, steps: int) -> Floats:
        """The corrected paths, `steps` after the last, in a buffer that the next call overwrites.

        A series whose `now` is NaN learns nothing from this step. The arguments may be one series', which all then get.
        """
        for _ in range(min(steps - 1, self._answers.shape[2])):
            self._now[:, self._filled] = np.nan
            self._move_on()
        index = self._filled
        self._now[:, index], value = now, self._value
        if members.shape[-2] == 1:
            self._value_as_rows[:] = members
        else:
            self._members[:, index] = members
            self._blend(self._members[:, index])
        if self._learns:
            self._embeddings[:, index, :-1] = embedding
            self._value_as_rows += np.matmul(self._embeddings[:, index, None], self._slopes, out=self._shift)
            self._answers[:, index] = value
        self._move_on()
        return value

    def snapshot(self, series: int) -> Columns:
        return {name: part[series].astype(np.float32).tobytes() for name, part in self._learnt.items()}

    def restore(self, series: int, saved: Columns) -> None:
        for name, part in self._learnt.items():
            part[series] = np.frombuffer(saved[name], np.float32).reshape(part.shape[1:])
        self._now[series] = np.nan  # the paths that wait for their truth were made with something else
        self._weigh()

    def _blend(self, members: Floats) -> None:
        weights = self._weights[self._series, members.argsort(axis=1)]
        upto = weights.cumsum(axis=1)
        kept = np.maximum(np.minimum(upto, 1 - TRIM) - np.maximum(upto - weights, TRIM), 0)
        ranked = np.sort(members, axis=1)
        member_range = (ranked[:, -1] - ranked[:, 0]).sum(axis=1) + 1e-30
        self._blended = min(self._blended + 1, MEMORY)
        np.add(
            self._usual_range,
            (member_range - self._usual_range) / self._blended,
            out=self._usual_range,
            where=np.isfinite(member_range),
        )
        ratio = np.minimum(member_range / self._usual_range, 20)
        np.sqrt(0.3 + 0.7 * ratio, out=self.disagreement)
        ranked *= kept
        np.divide(ranked.sum(axis=1, out=self._value), 1 - 2 * TRIM, out=self._value)

    def _weigh(self) -> None:
        best = self._errors.min(axis=1, keepdims=True)
        # The usual error in the divisor keeps an idle spell from deciding who forecasts the next rise.
        weights = np.exp(KEENNESS * (best - self._errors) / np.maximum(best, self._usual / 2))
        self._weights = weights / weights.sum(axis=1, keepdims=True)

    def _move_on(self) -> None:
        self._filled += 1
        if self._filled < self._now.shape[1]:
            return
        made = np.isfinite(self._now[:, :BATCH, None])
        known = made & np.isfinite(self._truths)
        if self._errors.shape[1] > 1:
            errors = self._members[:, :BATCH] - self._truths[:, :, None]
            misses = np.abs(errors) - self._errors[:, None, :, None]
            self._errors += misses.sum(axis=(1, 3), where=known[:, :, None]) / (WEIGHT_MEMORY * known.shape[2])
            self._weigh()
        if self._learns:
            reach = REACH * self._usual[:, None]
            capped = (self._truths - self._answers[:, :BATCH]).clip(-reach, reach)
            pulls = GAIN * np.where(known, capped, 0)
            self._regress(np.where(made, self._embeddings[:, :BATCH], 0), pulls)
        for part in (self._now, self._members, self._answers, self._embeddings):
            part[:, :-BATCH] = part[:, BATCH:]
        self._filled -= BATCH

    def _regress(self, x: Floats, pulls: Floats) -> None:
        """One Newton step of ridge regression with fading rows. `learning` is one over the penalty."""
        fading = BATCH / MEMORY
        self._gram *= 1 - fading
        self._gram += x.mT @ x
        system = self._learning * self._gram
        system.reshape(len(x), -1)[:, :: x.shape[2] + 1] += 1  # the diagonal
        self._slopes += np.linalg.solve(system, self._learning * (x.mT @ pulls) - fading * self._slopes)
