"""The scores in plain words."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from edge_agent.backtest.scores import Score
from edge_agent.core.durations import format_duration
from edge_agent.core.manifest import Manifest, Target

LEAST_VALUES = 20
CLEAR_GAIN = 0.05
LEAST_COVERAGE = 0.8
MOST_BENCHED = 0.25
CURE = "Train on a longer recording of normal work, or add inputs that drive the target"


class Grade(IntEnum):
    """Worst first."""

    FAILS = 0
    UNPROVEN = 1
    MARGINAL = 2
    USEFUL = 3


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    headline: str
    reasons: list[str]


def judge(manifest: Manifest, target: Target, score: Score, linear: Score, benched: float) -> Verdict:
    """`benched` is the share of the trial in which the model was set aside, and which its scores thus leave out."""
    name, values = target.name, int(np.isfinite(score.truth).any(axis=1).sum())
    fails = f'{name}: the model does not beat "no change". Do not use it.'
    if benched > MOST_BENCHED:
        reason = f"It did so much worse that the gateway would have set it aside for {benched:.0%} of the trial."
        return Verdict(Grade.FAILS, fails, [reason, "The figures below leave that time out.", f"{CURE}."])
    if not score.count:
        return Verdict(
            Grade.UNPROVEN, f"{name}: not proven.", ["No held-out value could be scored. Record for longer."]
        )
    over = f"Over the next {ahead(manifest)} it" if manifest.steps else "It"
    reasons = [
        f"{over} is off by {amount(score.mae, target)} on average. "
        f'"No change", which repeats the last measured value, is off by {amount(score.no_change_mae, target)}.'
    ]
    if not score.mae < score.no_change_mae:
        cure = CURE if score.no_change_mae else "The target stood still in those rows: end the recording during work"
        return Verdict(Grade.FAILS, fails, [*reasons, f"{cure}."])
    if benched >= 0.02:
        reasons.append(f'For {benched:.0%} of the trial, left out here, it was set aside as worse than "no change".')
    if linear.mae < (1 - CLEAR_GAIN) * score.mae:
        reasons.append(f"A linear model does better, at {amount(linear.mae, target)}: try --method linear.")
    reasons.append(f"The 90% band held {score.coverage:.0%} of the measured values.")
    if score.coverage < LEAST_COVERAGE:
        reasons.append("That is too few: expect it to be too narrow until the gateway has widened it from live errors.")
    gain = f'{1 - score.error:.0%} less error than "no change"'
    if values < LEAST_VALUES:
        return Verdict(Grade.UNPROVEN, f"{name}: not proven. It has {gain}, but on only {values} values.", reasons)
    if score.error > 1 - CLEAR_GAIN:
        return Verdict(Grade.MARGINAL, f'{name}: hardly better than "no change".', reasons)
    return Verdict(Grade.USEFUL, f"{name}: the model is useful, with {gain}.", reasons)


def ahead(manifest: Manifest) -> str:
    rows = f"{manifest.steps} row{'s' * (manifest.steps > 1)}"
    return rows if manifest.per_row else format_duration(manifest.steps * manifest.step_s)


def amount(value: float, target: Target) -> str:
    return f"{figure(value)} {target.units or ''}".rstrip()


def figure(value: float) -> str:
    if not math.isfinite(value):
        return "–"
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def percent(share: float) -> str:
    return f"{figure(100 * share)}%" if math.isfinite(share) else "–"
