"""What other sensitivities would have given, worked out from the risks of one run."""

import numpy as np

from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.scoring.spans import as_spans, spans_where, within
from edge_agent.backtest.scoring.warnings import WarningScore
from edge_agent.pipeline.predictors.outlook import Latch
from edge_agent.tables.table import Floats

SENSITIVITIES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
WORTH_CHANGING = 0.03  # of merit, and more where crossings are few


def sweep(signal: ScoredSignal, risks: Floats, present: float) -> dict[float, WarningScore]:
    risks = risks.copy()
    risks[within(spans_where(signal.at, ~signal.scored), risks[:, 0]), 1] = 0
    scores = {each: signal.overheats.score(warnings_at(each, risks, signal.overheats.spans)) for each in SENSITIVITIES}
    return dict(sorted((scores | {present: signal.score}).items()))


def warnings_at(sensitivity: float, risks: Floats, overheats: Floats) -> Floats:
    """`risks` has rows of `at`, risk and horizon. None is raised during an overheat."""
    latch, edges, row = Latch(), list[float](), 0
    may_raise = np.flatnonzero((risks[:, 1] >= 1 - sensitivity) & ~within(overheats, risks[:, 0]))
    while (skip := np.searchsorted(may_raise, row)) < len(may_raise):
        for row in range(may_raise[skip], len(risks)):
            at, risk, horizon_s = risks[row].tolist()
            if latch.standing != latch.update(at, horizon_s, risk, sensitivity):
                edges.append(at)
            if not latch.standing:
                break
        row += 1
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
