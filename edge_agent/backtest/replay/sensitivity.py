"""What other sensitivities would have given, worked out from the risks of one run."""

import numpy as np

from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.scoring.spans import as_spans, merge, spans_where, within
from edge_agent.backtest.scoring.warnings import WarningScore
from edge_agent.core.arrays import Floats
from edge_agent.pipeline.alarms.early_warning import Latch

SENSITIVITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
WORTH_CHANGING = 0.03  # of merit, and more where crossings are few


def sweep(signal: ScoredSignal, risks: Floats, present: float) -> dict[float, WarningScore]:
    """`risks` has rows of `at`, risk, horizon and 1 for a trained model."""
    risks = risks.copy()
    risks[within(spans_where(signal.at, ~signal.scored), risks[:, 0]), 1] = 0
    moments, others = moments_of(risks, signal.overheats.spans), set(SENSITIVITIES) - {present}
    scores = {each: signal.overheats.score(warnings_at(each, moments)) for each in others}
    return dict(sorted((scores | {present: signal.score}).items()))


def moments_of(risks: Floats, overheats: Floats) -> list[list[float]]:
    """The rows that matter, each with 1 added for an overheat."""
    if not len(risks):
        return []
    # Where there is no risk for a whole horizon, a few rows say as much as all.
    at = risks[:, 0]
    near = within(merge(spans_where(at, risks[:, 1] > 0.02) + np.array([-0.1, 1.1]) * risks[-1, 2]), at)
    kept = near | (np.diff(at // (risks[:, 2] / 2), prepend=np.nan) != 0)
    return np.column_stack([risks[kept], within(overheats, at[kept])]).tolist()


def warnings_at(sensitivity: float, moments: list[list[float]]) -> Floats:
    """None is raised during an overheat."""
    latch, edges = Latch(sensitivity), list[float]()
    for at, risk, horizon_s, trained, hot in moments:
        stood = latch.standing
        if latch.update(at, horizon_s, risk, trained > 0) != stood:
            if stood or not hot:
                edges.append(at)
            else:
                latch.standing = False
    return as_spans(edges)


def suggest(scores: dict[float, WarningScore], present: float) -> float:
    """Of the settings that are about as good as the best, the nearest to the present one.

    Without a catch, nothing shows what a lower setting would miss, so the present one stays.
    """
    best = max(score.merit for score in scores.values())
    if not best:
        return present
    enough = best * (1 - WORTH_CHANGING - 0.25 / scores[present].crossings)
    return min((each for each, score in scores.items() if score.merit >= enough), key=lambda each: abs(each - present))
