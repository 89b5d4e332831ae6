"""A signal against its limit, with the warnings that stood."""

from collections.abc import Iterator

import numpy as np

from edge_agent.backtest.report.axes import TimeAxis
from edge_agent.backtest.report.blocks import Charts, Html
from edge_agent.backtest.report.charts import Band, Colour, Curve, Dots, Layer, Spans, broken_at_gaps, chart
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.words import duration
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.scoring.spans import spans_where
from edge_agent.backtest.scoring.warnings import LONGEST_LEAD
from edge_agent.core.events import Forecast

MOST_CLOSE_UPS = 6
RULE_COLOURS: tuple[Colour, ...] = "good", "fault"


def overview(signal: ScoredSignal, local: LocalTime) -> Charts:
    if not len(signal.at):
        return Charts("", [])
    rows, missed = slice(None), signal.overheats.crossings[~signal.score.in_time]
    marks = Dots("not warned of in time", missed, np.interp(missed, signal.at, signal.values), "alarm", "crossing")
    layers = [*_alarms(signal), *_readings(signal, rows, signal.floor, signal.ceiling), marks]
    return Charts("", [chart(f"{signal.name}, all readings", layers, TimeAxis(signal.at, local), signal.units)])


def close_ups(signal: ScoredSignal, local: LocalTime, anchor: str) -> Iterator[Charts]:
    score, horizon_s, crossings, false = signal.score, signal.score.horizon_s, [], []
    for index in signal.worst_first[:MOST_CLOSE_UPS]:
        at, lead_s = signal.overheats.crossings[index], score.leads_s[index]
        caption = f"{local.text(at)}: " + (f"warned {duration(lead_s)} ahead" if lead_s else "no warning")
        warned = at - min(lead_s, LONGEST_LEAD * horizon_s)
        stated = signal.stated_before(at) if lead_s <= LONGEST_LEAD * horizon_s else None
        window = warned - 0.6 * horizon_s, at + 0.4 * horizon_s
        crossings.append(_close_up(signal, local, window, warned, stated, caption, f"{anchor}-crossing-{index}"))
    for index, at in enumerate(score.warnings[score.false, 0][:MOST_CLOSE_UPS].tolist()):
        window, caption = (at - 0.6 * horizon_s, at + 1.2 * horizon_s), f"{local.text(at)}: no overheat followed"
        false.append(_close_up(signal, local, window, at, signal.stated.get(at), caption, f"{anchor}-false-{index}"))
    yield Charts(f"Crossings, close up: the worst {len(crossings)} of {score.crossings}", crossings)
    yield Charts(f"False warnings, close up: the first {len(false)} of {score.false_count}", false)


def _close_up(
    signal: ScoredSignal,
    local: LocalTime,
    window: tuple[float, float],
    warned: float,
    stated: Forecast | None,
    caption: str,
    anchor: str,
) -> Html:
    rows, layers = slice(*signal.at.searchsorted(window)), _alarms(signal)
    if stated and stated.horizon_s:
        ahead = warned + np.array(stated.horizon_s)
        value, low, high = (
            np.where(ahead <= window[1], each, np.nan) for each in (stated.value, stated.low, stated.high)
        )
        layers += [Band("90% band", ahead, low, high), Curve("forecast as it warned", ahead, value, "model")]
    # The limit on the other side would only flatten the curve.
    rising = np.min(signal.ceiling[rows] - signal.values[rows], initial=np.inf) <= np.min(
        signal.values[rows] - signal.floor[rows], initial=np.inf
    )
    layers += _readings(signal, rows, signal.ceiling if rising else signal.floor)
    return chart(caption, layers, TimeAxis(np.array(window), local), signal.units, anchor)


def _alarms(signal: ScoredSignal) -> list[Layer]:
    layers: list[Layer] = [
        Spans("not scored", spans_where(signal.at, ~signal.scored), "plain"),
        Spans("early warning", signal.score.warnings),
        Spans("hotter than load", signal.hotter_than_load, "warning", lane=2),
    ]
    for lane, (name, rule) in enumerate(signal.rules.items()):
        layers.append(Spans(name.lower(), rule.score.warnings, RULE_COLOURS[lane], lane))
    return layers


def _readings(signal: ScoredSignal, rows: slice, *limits: np.ndarray) -> list[Layer]:
    at, values = broken_at_gaps(signal.at[rows], signal.values[rows])
    return [
        *(Curve("limit", signal.at[rows], each[rows], "alarm", "limit") for each in limits),
        Curve("measured", at, values),
    ]
