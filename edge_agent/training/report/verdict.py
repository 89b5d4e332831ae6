"""Whether to use a model, in plain words. A forecaster is judged at its horizon."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from edge_agent.backtest.accuracy import Accuracy
from edge_agent.backtest.report import warnings
from edge_agent.backtest.report.blocks import Tone, Verdict
from edge_agent.backtest.report.words import ahead, amount, count, level
from edge_agent.backtest.scoring.warnings import WarningTotals
from edge_agent.training.data.samples import cut_samples
from edge_agent.training.results import TrainingResult

LEAST_VALUES, LEAST_HORIZONS = 20, 10
PARTS, LEAST_T = 10, 1.83  # a gain must show in a one-sided t-test at 95% over so many parts of the trial
CLEAR_GAIN, LEAST_GAIN_OVER_BUILTIN = 0.05, 0.02
LEAST_COVERAGE = 0.8
MOST_BENCHED = 0.25
CURE = "Train on a longer recording of normal work, or add inputs that drive the target."


class Grade(IntEnum):
    """Worst first."""

    FAILS = 0
    UNPROVEN = 1
    MARGINAL = 2
    USEFUL = 3


TONES: dict[Grade, Tone] = {
    Grade.FAILS: "alarm",
    Grade.UNPROVEN: "warning",
    Grade.MARGINAL: "warning",
    Grade.USEFUL: "good",
}


@dataclass(frozen=True)
class Judgement:
    grade: Grade
    finding: str
    reasons: list[str] = field(default_factory=list)

    def of(self, target: str) -> Verdict:
        return Verdict(TONES[self.grade], f"{target}: {self.finding}", self.reasons)


def judge(training: TrainingResult) -> list[Judgement]:
    """For each target."""
    return [_judge(training, index, benched) for index, benched in enumerate(benched_shares(training))]


def benched_shares(training: TrainingResult) -> list[float]:
    """For each target, the share of the trial's steps with no answer. The first window only warms the model up."""
    trial, manifest = training.trial, training.manifest
    steps = len(cut_samples(trial.table, manifest)) - manifest.window
    answered = np.isfinite(trial.predictions.value[:, :, 0]).sum(axis=0)
    return (np.maximum(steps - answered, 0) / max(steps, 1)).tolist()


def _judge(training: TrainingResult, index: int, benched: float) -> Judgement:
    manifest, units = training.manifest, training.manifest.targets[index].units
    score, linear = (trial.scores[index].at_horizon for trial in (training.trial, training.linear))
    fails = 'the model does not beat "no change". Do not use it.'
    if benched > MOST_BENCHED:
        reason = f"It did so much worse that the gateway would have set it aside for {benched:.0%} of the trial."
        return Judgement(Grade.FAILS, fails, [f"{reason} The figures leave that time out.", CURE])
    if not score.count:
        return Judgement(Grade.UNPROVEN, "not proven.", ["No held-out value could be scored. Record for longer."])
    reasons = [
        f"{f'{ahead(manifest)} ahead it' if manifest.steps else 'It'} is off by {amount(score.mae, units)} on average. "
        f'"No change", which repeats the last measured value, is off by {amount(score.no_change_mae, units)}.'
    ]
    if not score.mae < score.no_change_mae:
        cure = CURE if score.no_change_mae else "The target stood still in those rows: end the recording during work."
        return Judgement(Grade.FAILS, fails, [*reasons, cure])
    builtin = training.builtin[index].at_horizon.mae if training.builtin else np.inf
    if training.builtin:
        reasons.append(f"The built-in forecaster, which needs no training, is off by {amount(builtin, units)}.")
    if benched >= 0.02:
        reasons.append(f'For {benched:.0%} of the trial, left out here, it was set aside as worse than "no change".')
    if linear.mae < (1 - CLEAR_GAIN) * score.mae:
        reasons.append(f"A linear model does better, at {amount(linear.mae, units)}: try --method linear.")
    narrow = " That is too few: expect it to be too narrow until the gateway has widened it from live errors."
    reasons.append(
        f"The 90% band held {score.coverage:.0%} of the measured values." + narrow * (score.coverage < LEAST_COVERAGE)
    )
    gain = f'{1 - score.error:.0%} less error than "no change"'
    at_limit, tone = _at_the_limit(training, index)
    reasons += at_limit
    if lack := _lack_of_evidence(score, manifest.steps):
        return Judgement(Grade.UNPROVEN, f"not proven. It has {gain}, but {lack}.", reasons)
    if score.error > 1 - CLEAR_GAIN:
        return Judgement(Grade.MARGINAL, 'hardly better than "no change".', reasons)
    if score.mae > (1 - LEAST_GAIN_OVER_BUILTIN) * builtin:
        return Judgement(Grade.MARGINAL, "training gained nothing. Use the built-in forecaster.", reasons)
    if not _gain_is_steady(score):
        return Judgement(Grade.UNPROVEN, f"not proven. It has {gain}, but that may be chance.", reasons)
    if tone == "neutral":
        return Judgement(Grade.UNPROVEN, f"it has {gain}, but is not proven at the limit.", reasons)
    if tone != "good":
        grade = Grade.FAILS if tone == "alarm" else Grade.MARGINAL
        return Judgement(grade, f"it has {gain}, but cannot be relied on at the limit.", reasons)
    return Judgement(Grade.USEFUL, f"the model is useful, with {gain}.", reasons)


def _lack_of_evidence(score: Accuracy, steps: int) -> str | None:
    if score.count < LEAST_VALUES:
        return f"on only {count(score.count, 'value')}"
    if score.count < LEAST_HORIZONS * steps:  # forecasts within one horizon of each other say the same
        return f"over only {score.count / steps:.1f} times its horizon"
    if not score.r2 > CLEAR_GAIN:
        return "one fixed value would have done as well on the held-out rows"
    return None


def _gain_is_steady(score: Accuracy) -> bool:
    gains = [part.mean() for part in np.array_split((score.no_change_errors - score.errors)[score.known], PARTS)]
    return bool(np.mean(gains) > LEAST_T * np.std(gains, ddof=1) / PARTS**0.5)


def _at_the_limit(training: TrainingResult, index: int) -> tuple[list[str], Tone]:
    high = training.problem.options.high
    if high is None:
        return [], "good"
    limit = f"At {level(high, training.manifest.targets[index].units)}:"
    if training.warnings:
        score = training.warnings[index].score
        headline = warnings.headline(WarningTotals.of([score]), len(training.warnings[index].overheats.spans))
        return [f"{limit} {headline[0].lower()}{headline[1:]}"], warnings.tone(
            score.crossings, score.caught, score.false_count
        )
    # An estimate is of the present, so each lab value tests it.
    accuracy = training.trial.scores[index]
    hot, called = accuracy.truth[accuracy.known] >= high, accuracy.value[accuracy.known] >= high
    hots, hits, false = int(hot.sum()), int((hot & called).sum()), int((called & ~hot).sum())
    found = f"it was at or over the limit for {hits} of the {hots} measured values that were"
    text = f"{limit} {found if hots else 'no measured value reached the limit'}; {count(false, 'false alarm')}."
    return [text], warnings.tone(hots, hits, false)
