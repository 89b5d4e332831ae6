"""One signal's crossings, and how each way of warning fared."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.backtest.replay.rivals import SLOPE, THRESHOLD, Rivals
from edge_agent.backtest.replay.run import Replay
from edge_agent.backtest.replay.scoring import Score, Truth, merge
from edge_agent.core.alarm_kinds import EARLY_WARNING, HOTTER, LIMIT_KINDS
from edge_agent.pipeline.predictors.outlook import Latch, sensitivity_of, warning_limits
from edge_agent.tables.table import Floats

SENSITIVITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
WORTH_CHANGING = 0.03  # of merit, and more where crossings are few


@dataclass(frozen=True, eq=False)
class Review:
    signal: str
    values: Floats  # NaN where not valid
    truth: Truth
    sensitivity: float
    ours: Score
    hotter: Floats
    with_hotter: Score
    rivals: dict[str, tuple[str, Score]]  # each at its best setting that is false no more often than ours
    sweep: dict[float, Score]
    suggested: float


def review_signals(replay: Replay) -> list[Review]:
    """Every signal that was forecast against a limit."""
    return [_review(replay, name) for name in replay.config.signals if name in replay.traces]


def warnings_at(sensitivity: float, risks: Floats) -> Floats:
    """What the outlook would have been. `risks` has rows of `at`, risk and horizon."""
    latch, turns = Latch(), []
    worrying = np.flatnonzero(risks[:, 1] > 0)
    row = int(worrying[0]) if len(worrying) else len(risks)
    while row < len(risks):
        at, risk, horizon_s = risks[row].tolist()
        if latch.standing != latch.update(at, horizon_s, risk, sensitivity):
            turns.append(at)
        row += 1
        if not risk and not latch.standing:
            later = worrying[np.searchsorted(worrying, row) :]
            row = int(later[0]) if len(later) else len(risks)
    return np.array(turns + [np.inf] * (len(turns) % 2)).reshape(-1, 2)


def _review(replay: Replay, name: str) -> Review:
    settings, clock = replay.config.signals[name], replay.clock
    risks = np.array(replay.traces[name].risks).reshape(-1, 3)
    horizon_s = float(np.percentile(risks[:, 2], 75))
    values, quiet = _valid(replay, name), _suppressed(replay, name)
    risks[quiet[np.searchsorted(clock, risks[:, 0])], 1] = 0

    beyond = np.vstack([replay.spans(name, kind) for kind in LIMIT_KINDS.values()])
    beyond[:, 0] = clock[np.searchsorted(clock, beyond[:, 0] - settings.on_delay, side="right").clip(1) - 1]
    seen = clock[np.isfinite(values)]
    starts = seen[np.diff(seen, prepend=-np.inf) > max(horizon_s, 3 * replay.table.period_s)]
    truth = Truth(beyond, starts, float(clock[-1]), horizon_s)
    warnings, hotter = replay.spans(name, EARLY_WARNING), replay.spans(name, HOTTER)
    ours = truth.score(warnings)

    low, high = warning_limits(settings)
    distance = np.minimum(high - values, values - low)
    if settings.rise:
        distance = np.fmin(distance, _valid(replay, settings.rise.over) + settings.rise.high - values)
    rivals = _best_rivals(Rivals(clock, np.where(quiet, np.nan, distance), horizon_s), truth, ours, settings.units)

    sensitivity = sensitivity_of(settings, replay.config)
    sweep = {each: truth.score(warnings_at(each, risks)) for each in SENSITIVITIES} | {sensitivity: ours}
    with_hotter = truth.score(merge(np.vstack([warnings, hotter])))
    suggested = _suggest(truth, sweep, sensitivity)
    sweep = dict(sorted(sweep.items()))
    return Review(name, values, truth, sensitivity, ours, hotter, with_hotter, rivals, sweep, suggested)


def _best_rivals(rivals: Rivals, truth: Truth, ours: Score, units: str | None) -> dict[str, tuple[str, Score]]:
    if not len(truth.crossings):
        return {}
    sweeps = {THRESHOLD: rivals.threshold_sweep(units or ""), SLOPE: rivals.slope_sweep()}

    def rank(entry: tuple[str, Score]) -> tuple[int, float, int, int]:
        score = entry[1]
        return -max(score.false_count, ours.false_count), score.median_lead_s, score.caught, -score.false_count

    return {
        rule: max(((setting, truth.score(spans)) for setting, spans in sweep), key=rank)
        for rule, sweep in sweeps.items()
    }


def _suggest(truth: Truth, sweep: dict[float, Score], present: float) -> float:
    """Of the settings that are about as good as the best, the nearest to the present one."""
    if any(score.caught for score in sweep.values()):
        merits = {each: truth.merit(score) for each, score in sweep.items()}
        enough = max(merits.values()) * (1 - WORTH_CHANGING - 0.25 / len(truth.crossings))
    else:
        merits = {each: -score.false_count for each, score in sweep.items()}
        enough = max(merits.values())
    return min((each for each in sweep if merits[each] >= enough), key=lambda each: abs(each - present))


def _valid(replay: Replay, name: str) -> Floats:
    column = replay.columns.get(name, np.full(len(replay.clock), np.nan))
    low, high = replay.config.signals[name].valid or (-np.inf, np.inf)
    return np.where((low <= column) & (column <= high), column, np.nan)


def _suppressed(replay: Replay, name: str) -> NDArray[np.bool_]:
    rule = replay.config.signals[name].suppress_when
    if rule is None:
        return np.zeros(len(replay.clock), bool)
    state = _valid(replay, rule.signal)
    if rule.below is not None:
        return state < rule.below
    return state == rule.equals if rule.above is None else state > rule.above
