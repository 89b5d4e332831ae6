"""A replay's report as one HTML page with plots."""

from collections.abc import Iterator

import numpy as np

from edge_agent.backtest import charts
from edge_agent.backtest.charts import Band, Layer, Line, Spans, chart
from edge_agent.backtest.markup import Html, page, table, tag
from edge_agent.backtest.replay import wording
from edge_agent.backtest.replay.review import Review
from edge_agent.backtest.replay.run import Replay
from edge_agent.core.events import Forecast

MOST_ROWS, MOST_CLOSE_UPS = 1000, 12


def report_page(replay: Replay, reviews: list[Review]) -> str:
    parts = [tag("p", wording.overview(replay)), *(tag("p", tag("small", note)) for note in replay.notes)]
    for review in reviews:
        headline, *rest = wording.verdict(replay, review)
        parts += [tag("h2", review.signal), tag("p", tag("strong", headline), " ", " ".join(rest))]
        parts.append(_plot(replay, review, replay.clock[0], replay.clock[-1], "Time (UTC)"))
        parts += _tables(wording.listings(replay, review))
        parts += _close_ups(replay, review)
    parts += [tag("h2", "All alarms"), *(_tables(wording.alarms(replay)) or [tag("p", "None.")])]
    return page(f"Replay of {replay.table.source}", *parts, tag("p", tag("small", wording.TERMS)))


def _tables(listings: list[wording.Listing]) -> list[Html]:
    parts = []
    for title, header, rows in listings:
        more = f" (the first {MOST_ROWS} of {len(rows)})" * (len(rows) > MOST_ROWS)
        parts += [tag("h3", title, more), table(header, rows[:MOST_ROWS])]
    return parts


def _close_ups(replay: Replay, review: Review) -> Iterator[Html]:
    ours, horizon_s, first = review.ours, review.truth.horizon_s, replay.traces[review.signal].first
    crossings = [(at - lead, at) for at, lead in zip(review.truth.crossings, ours.leads_s, strict=True)]
    false = [(start, start) for start in ours.warnings[ours.false > 0, 0]]
    for title, label, moments in (("Crossings", "Crossing", crossings), ("False warnings", "Raised", false)):
        if moments:
            yield tag("h3", f"{title}, close up", f" (the first {MOST_CLOSE_UPS})" * (len(moments) > MOST_CLOSE_UPS))
        for warned, at in moments[:MOST_CLOSE_UPS]:
            raised = next((start for start in first if abs(start - warned) < 1e-3), None)
            start, end = max(warned, at - 3 * horizon_s) - 1.5 * horizon_s, at + 1.2 * horizon_s
            forecast = first[raised] if raised is not None and raised >= start else None
            yield _plot(replay, review, start, end, f"{label} at {wording.when(replay, at)}", forecast, width=460)


def _plot(
    replay: Replay,
    review: Review,
    start: float,
    end: float,
    label: str,
    forecast: Forecast | None = None,
    width: int = 920,
) -> Html:
    settings = replay.config.signals[review.signal]
    rows = slice(np.searchsorted(replay.clock, start), np.searchsorted(replay.clock, end, side="right"))
    times, values = replay.table.times[rows], review.values[rows]
    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    gaps = np.flatnonzero(np.diff(times) > max(3 * replay.table.period_s, review.truth.horizon_s / 20)) + 1
    layers: list[Layer] = [
        Spans("early warning", replay.unix(review.ours.warnings)),
        Spans("hotter than load", replay.unix(review.hotter), charts.GREY, lane=2),
    ]
    for lane, (rule, (_, score)) in enumerate(review.rivals.items()):
        layers.append(Spans(rule.lower(), replay.unix(score.warnings), (charts.GREEN, charts.PURPLE)[lane], lane))
    ends = [times[0], times[-1]] if len(times) else []
    if forecast:
        ahead = forecast.time.timestamp() + np.array(forecast.horizon_s)
        layers += [Band("", ahead, forecast.low, forecast.high), Line("forecast", ahead, forecast.value, charts.BLUE)]
    layers += [Line("limit", ends, [limit] * len(ends), charts.RED, True) for limit in settings.levels.values()]
    layers.append(Line("measured", np.insert(times, gaps, times[gaps - 1]), np.insert(values, gaps, np.nan)))
    return chart(layers, label, settings.units or review.signal, clock=True, width=width, height=270)
