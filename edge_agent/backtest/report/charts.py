"""Charts as inline SVG, in the classes and colours of the style sheet. Every text is escaped."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from edge_agent.backtest.report.axes import NumberAxis, TimeAxis
from edge_agent.backtest.report.blocks import Html
from edge_agent.core.arrays import Floats

Colour = Literal["measured", "model", "plain", "warning", "alarm", "fault", "good"]
Axis = NumberAxis | TimeAxis
WIDTH, HEIGHT = 900, 400  # the grid that curves are drawn on, about as fine as the screen


@dataclass(frozen=True)
class Curve:
    """`x` rises. NaN breaks the line. A long one is thinned without losing a peak."""

    name: str
    x: ArrayLike
    y: ArrayLike
    colour: Colour = "measured"
    style: Literal["trend", "limit"] = "trend"


@dataclass(frozen=True)
class Dots:
    name: str
    x: ArrayLike
    y: ArrayLike
    colour: Colour = "measured"
    style: Literal["dots", "crossing"] = "dots"


@dataclass(frozen=True)
class Band:
    name: str
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    colour: Colour = "model"
    style = "band"


@dataclass(frozen=True)
class Spans:
    """Stretches of x, shaded from top to bottom, or as a bar in the given lane above the plot (0 to 2)."""

    name: str
    spans: ArrayLike
    colour: Colour = "warning"
    lane: int | None = None

    @property
    def style(self) -> str:
        return "span" if self.lane is None else "lane"


Layer = Curve | Dots | Band | Spans


def broken_at_gaps(at: Floats, *series: Floats) -> list[Floats]:
    """`at` and each series, with NaN wherever readings are missing, so that no line is drawn across."""
    steps = np.diff(at)
    gaps = np.flatnonzero(steps > 5 * np.median(steps)) + 1 if len(steps) else np.zeros(0, int)
    return [np.insert(at, gaps, at[gaps - 1]), *(np.insert(each, gaps, np.nan) for each in series)]


def chart(caption: str, layers: Sequence[Layer], x: TimeAxis | str, units: str | None, anchor: str = "") -> Html:
    """Later layers lie on top. `x` is a time axis, or the label of a plain one."""
    drawn = [layer for layer in layers if not isinstance(layer, Spans)]
    across: Axis = NumberAxis((each.x for each in drawn), x) if isinstance(x, str) else x
    up = NumberAxis(y for each in drawn for y in ((each.low, each.high) if isinstance(each, Band) else (each.y,)))
    paths = [(layer, path) for layer in layers if (path := _path(layer, across, up))]
    curves = "".join(f'<path class="{layer.style} {layer.colour}" d="{path}"/>' for layer, path in paths)
    keys = {layer.name: f'<i class="{layer.style} {layer.colour}"></i>' for layer, _ in paths if layer.name}
    legend = "".join(f"<span>{key}{escape(name)}</span>" for name, key in keys.items())
    legend += f"<span>across: {escape(across.label)}{', with stops cut out' * bool(across.cuts)}</span>"
    room = max((len(tick.label) for tick in up.ticks()), default=0) + 1
    named = f' id="{escape(anchor)}"' * bool(anchor)
    return Html(
        f'<figure{named}><figcaption>{escape(caption)}</figcaption><div class="plot" style="margin-left:{room}ch">'
        f'<svg role="img" aria-label="{escape(caption)}">{"".join(_frame(across, up, units, room))}'
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio="none" overflow="visible">{curves}</svg></svg></div>'
        f'<div class="legend">{legend}</div></figure>'
    )


def _frame(across: Axis, up: NumberAxis, units: str | None, room: int) -> Iterator[str]:
    yield f'<text x="-{room}ch" y="-1.75em">{escape(units or "")}</text>'
    for tick in up.ticks():
        y = f"{1 - tick.place:.2%}"
        yield f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/>'
        yield f'<text x="-6" y="{y}" dy=".35em" text-anchor="end">{tick.label}</text>'
    for tick in across.ticks():
        x = f"{tick.place:.2%}"
        yield f'<line class="grid" x1="{x}" x2="{x}" y1="100%" y2="103%"/>'
        for text, down in ((tick.label, 1.5), (tick.below, 2.7)):
            yield f'<text x="{x}" y="100%" dy="{down}em" text-anchor="middle">{text}</text>' if text else ""
    for cut in across.cuts:
        yield f'<line class="grid" x1="{cut:.2%}" x2="{cut:.2%}" y2="100%" stroke-dasharray="2 3"/>'
    yield '<line class="grid" x2="100%" y1="100%" y2="100%"/>'


def _path(layer: Layer, across: Axis, up: NumberAxis) -> str:
    def right(x: ArrayLike) -> Floats:
        return (across.places(x) * WIDTH).round()

    def down(y: ArrayLike) -> Floats:
        return ((1 - up.places(y)) * HEIGHT).round()

    match layer:
        case Curve():
            return "".join(_polyline(*_thinned(x, y)) for x, y in _pieces(right(layer.x), down(layer.y)))
        case Dots():
            spots = np.unique(np.column_stack([right(layer.x), down(layer.y)]), axis=0)
            return "".join(f"M{x:.0f} {y:.0f}h0" for x, y in spots[np.isfinite(spots).all(axis=1)].tolist())
        case Band():
            return "".join(_outline(*piece) for piece in _pieces(right(layer.x), down(layer.high), down(layer.low)))
        case Spans():
            ends = np.unique(right(layer.spans).reshape(-1, 2).clip(0, WIDTH), axis=0).tolist()
            top, tall = (0, HEIGHT) if layer.lane is None else (-12 - 12 * layer.lane, 8)
            shown = ((left, max(end - left, 2)) for left, end in ends if end > 0 and left < WIDTH)
            return "".join(f"M{left:.0f} {top}v{tall}h{wide:.0f}V{top}z" for left, wide in shown)


def _pieces(x: Floats, *ys: Floats) -> Iterator[list[Floats]]:
    """The stretches between the breaks that are wide enough to see."""
    known = np.flatnonzero(np.isfinite(x + sum(ys)))
    breaks = np.flatnonzero((np.diff(known) > 1) & (np.diff(x[known]) > 1)) + 1
    return ([each[rows] for each in (x, *ys)] for rows in np.split(known, breaks) if len(rows))


def _columns(x: Floats) -> np.ndarray:
    return np.flatnonzero(np.diff(x, prepend=-np.inf))


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The highest and lowest point in each column of the grid, in the order in which the line runs."""
    starts = _columns(x)
    extremes = np.column_stack([np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)])
    falls = y[starts] > y[np.append(starts[1:], len(y)) - 1]
    return x[starts].repeat(2), np.where(falls[:, None], extremes[:, ::-1], extremes).ravel()


def _outline(x: Floats, top: Floats, bottom: Floats) -> str:
    starts = _columns(x)
    edges = np.minimum.reduceat(top, starts), np.maximum.reduceat(bottom, starts)[::-1]
    return _polyline(np.append(x[starts], x[starts][::-1]), np.concatenate(edges))


def _polyline(x: Floats, y: Floats) -> str:
    steps = np.diff(np.column_stack([x, y]), axis=0).astype(int)
    moves = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist()))
    return f"M{x[0]:.0f} {y[0]:.0f}l{moves or '0 0'}"
