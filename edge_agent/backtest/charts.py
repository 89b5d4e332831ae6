"""Charts as inline SVG, with no script and nothing to fetch. Every text is escaped."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_agent.backtest.markup import Html

INK, BLUE, AMBER, RED, GREEN, PURPLE, GREY = "#263238", "#1565c0", "#e08a00", "#c62828", "#2e7d32", "#7b4fa8", "#8a949b"
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 34, 30, 40
_CLOCK_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Line:
    """`x` rises. NaN breaks the line. A long one is thinned without losing its peaks."""

    name: str
    x: ArrayLike
    y: ArrayLike
    colour: str = INK
    dashed: bool = False


@dataclass(frozen=True)
class Dots:
    name: str
    x: ArrayLike
    y: ArrayLike
    colour: str = INK


@dataclass(frozen=True)
class Band:
    name: str
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    colour: str = BLUE


@dataclass(frozen=True)
class Spans:
    """Stretches of x, shaded from top to bottom, or as a bar in the given lane above the plot (0 to 2)."""

    name: str
    spans: ArrayLike
    colour: str = AMBER
    lane: int | None = None


Layer = Line | Dots | Band | Spans


def chart(
    layers: Sequence[Layer], x_label: str, y_label: str, *, clock: bool = False, width: int = 900, height: int = 280
) -> Html:
    """Later layers lie on top. With `clock`, x is Unix seconds and is labelled in UTC."""
    drawn = [layer for layer in layers if not isinstance(layer, Spans)]
    ys = [y for each in drawn for y in ((each.low, each.high) if isinstance(each, Band) else (each.y,))]
    x = _Axis([each.x for each in drawn], _LEFT, width - _RIGHT, margin=0 if clock else 0.03)
    y = _Axis(ys, height - _BOTTOM, _TOP, margin=0.06)
    parts = []
    for value, label in y.ticks(height // 40):
        at = y.pixels(value)
        parts.append(f'<path d="M{x.start} {at:.0f}H{x.end}" stroke="#e3e7ea"/>')
        parts.append(_text(x.start - 6, float(at) + 4, label, "end"))
    for value, label in x.clock_ticks((width - _LEFT - _RIGHT) // 92) if clock else x.ticks(width // 90):
        parts.append(f'<path d="M{x.pixels(value):.0f} {y.start}v4" stroke="{GREY}"/>')
        parts.append(_text(float(x.pixels(value)), y.start + 17, label))
    parts.append(f'<path d="M{x.start} {y.start}H{x.end}" stroke="{GREY}"/>')
    shapes = [_draw(layer, x, y) for layer in layers]
    parts += shapes
    parts.append(_text((x.start + x.end) / 2, height - 5, x_label))
    parts.append(f'<g transform="rotate(-90)">{_text(-(y.start + y.end) / 2, 12, y_label)}</g>')
    keys = {layer.name: layer.colour for layer, shape in zip(layers, shapes, strict=True) if layer.name and shape}
    legend = "".join(f'<span><i style="background:{escape(c)}"></i>{escape(name)}</span>' for name, c in keys.items())
    label = escape(f"{y_label} against {x_label}")
    svg = f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{label}">{"".join(parts)}</svg>'
    return Html(f'<figure style="width:{width}px">{svg}<figcaption>{legend}</figcaption></figure>')


class _Axis:
    def __init__(self, series: Sequence[ArrayLike], start: int, end: int, margin: float) -> None:
        values = np.concatenate([np.empty(0), *(np.ravel(each) for each in series)])
        values = values[np.isfinite(values)]
        least, most = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        pad = margin * (most - least) if most - least > 1e-9 * abs(most) else max(1, 1e-6 * abs(most))
        self.least, self.most, self.start, self.end = least - pad, most + pad, start, end

    def pixels(self, values: ArrayLike) -> Floats:
        share = (np.asarray(values, float) - self.least) / (self.most - self.least)
        return self.start + share * (self.end - self.start)

    def ticks(self, count: int) -> Iterator[tuple[float, str]]:
        return ((value, f"{value:.10g}") for value in self._multiples(_round_up((self.most - self.least) / count)))

    def clock_ticks(self, count: int) -> Iterator[tuple[float, str]]:
        wanted = (self.most - self.least) / count
        step = next((step for step in _CLOCK_STEPS if step >= wanted), 86400 * _round_up(wanted / 86400))
        form = "%Y-%m-%d" if step >= 86400 else "%d %b %H:%M" if step >= 7200 else "%H:%M" if step >= 60 else "%H:%M:%S"
        return ((value, datetime.fromtimestamp(value, UTC).strftime(form)) for value in self._multiples(step))

    def _multiples(self, step: float) -> list[float]:
        return [step * index for index in range(math.ceil(self.least / step), math.floor(self.most / step) + 1)]


def _round_up(step: float) -> float:
    power = 10.0 ** math.floor(math.log10(step))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= step)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _draw(layer: Layer, x: _Axis, y: _Axis) -> str:
    colour = escape(layer.colour)
    match layer:
        case Line():
            at, low, high = _thin(x.pixels(layer.x), y.pixels(layer.y), y.pixels(layer.y))
            path = _path(at, low) if low is high else _path(at.repeat(2), np.column_stack([low, high]).ravel())
            dashes = ' stroke-dasharray="6 4"' * layer.dashed
            return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{dashes}/>'
        case Dots():
            spots = np.unique(np.column_stack([x.pixels(layer.x), y.pixels(layer.y)]).round(), axis=0)
            path = "".join(f"M{px:.0f} {py:.0f}h0" for px, py in spots[np.isfinite(spots).all(axis=1)].tolist())
            return f'<path d="{path}" stroke="{colour}" stroke-width="{7 if len(spots) < 100 else 3}"/>'
        case Band():
            edges = np.column_stack(_thin(x.pixels(layer.x), y.pixels(layer.high), y.pixels(layer.low)))
            pieces = np.split(edges, np.flatnonzero(~np.isfinite(edges).all(axis=1)))
            whole = (piece[np.isfinite(piece).all(axis=1)] for piece in pieces)
            path = "".join(_path(*np.vstack([piece[:, :2], piece[::-1, ::2]]).T) for piece in whole)
            return f'<path d="{path}" fill="{colour}" opacity=".18"/>'
        case Spans():
            ends = np.unique(x.pixels(layer.spans).reshape(-1, 2).clip(x.start, x.end).round(), axis=0)
            top, tall = (y.end, y.start - y.end) if layer.lane is None else (y.end - 9 - 9 * layer.lane, 6)
            shown = [(left, right) for left, right in ends.tolist() if right > x.start and left < x.end]
            path = "".join(f"M{left:.0f} {top}v{tall}H{max(right, left + 2):.0f}V{top}z" for left, right in shown)
            return (
                f'<path d="{path}" fill="{colour}" opacity="{0.25 if layer.lane is None else 0.9}"/>' if shown else ""
            )


def _thin(x: Floats, least: Floats, most: Floats) -> tuple[Floats, Floats, Floats]:
    """The extremes in each column of pixels, once there are many more points than those."""
    if len(x) < 2000:
        return x, least, least if np.array_equal(least, most, equal_nan=True) else most
    starts = np.flatnonzero(np.diff(x.round(), prepend=-1))
    broken = np.append(np.isnan(least[starts[1:] - 1]) & (np.diff(x[starts]) > 2), False)  # before a wide gap
    low, high = np.fmin.reduceat(least, starts), np.fmax.reduceat(most, starts)
    return x[starts], np.where(broken, np.nan, low), np.where(broken, np.nan, high)


def _path(x: Floats, y: Floats) -> str:
    known = np.isfinite(x + y)
    joined = np.append(False, known[:-1])[: len(known)]
    points = zip(joined[known].tolist(), x[known].tolist(), y[known].tolist(), strict=True)
    return "".join(f"{'L' if join else 'M'}{px:.1f} {py:.1f}" for join, px, py in points)
