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
    risks = risks.copy()
    risks[within(spans_where(signal.at, ~signal.scored), risks[:, 0]), 1] = 0
    scores = {each: signal.overheats.score(warnings_at(each, risks, signal.overheats.spans)) for each in SENSITIVITIES}
    return dict(sorted((scores | {present: signal.score}).items()))


def warnings_at(sensitivity: float, risks: Floats, overheats: Floats) -> Floats:
    """`risks` has rows of `at`, risk, horizon and 1 for a trained model. None is raised during an overheat."""
    if not len(risks):
        return as_spans([])
    latch, edges = Latch(sensitivity), list[float]()
    # Where there is no risk for a whole horizon, a few rows say as much as all.
    near = within(
        merge(spans_where(risks[:, 0], risks[:, 1] > 0.02) + np.array([-0.1, 1.1]) * risks[-1, 2]), risks[:, 0]
    )
    kept = near | (np.diff(risks[:, 0] // (risks[:, 2] / 2), prepend=np.nan) != 0)
    for (at, risk, horizon_s, trained), hot in zip(
        risks[kept].tolist(), within(overheats, risks[kept, 0]), strict=True
    ):
        stood = latch.standing
        latch.standing = latch.update(at, horizon_s, risk, bool(trained)) and (stood or not hot)
        if latch.standing != stood:
            edges.append(at)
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
