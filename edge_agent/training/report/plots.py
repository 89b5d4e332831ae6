"""The training report's charts."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from edge_agent.backtest.accuracy import Accuracy
from edge_agent.backtest.feed import row_clock
from edge_agent.backtest.report.axes import TimeAxis
from edge_agent.backtest.report.blocks import Html, Link, Listing
from edge_agent.backtest.report.charts import Band, Colour, Curve, Dots, Layer, broken_at_gaps, chart
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.words import ahead, amount, level
from edge_agent.training.results import Trial

CLOSE_UP_STEPS, CLOSE_UP_HORIZONS = 15, 2  # to either side, whichever is more
MOST_MISSES = 5
COLOURS: tuple[Colour, ...] = "model", "warning", "good", "fault"
CURVE_NAMES = {"fit": "rows it learns from", "check": "later rows", "best": "best so far"}


class TargetPlots:
    """One target on the held-out rows. A forecast is drawn at the time that it was for."""

    def __init__(self, trial: Trial, index: int, high: float | None) -> None:
        self._manifest = manifest = trial.predictions.manifest
        self._all_steps, self._score = trial.scores[index], trial.scores[index].at_horizon
        self._target, self._high, self._anchor = manifest.targets[index], high, f"miss-{index}"
        self._local = LocalTime.of(trial.table) if trial.table.timed else None
        rows, clock = trial.predictions.rows, row_clock(trial.table)
        if self._local is None:
            clock = np.arange(len(clock), dtype=np.float64) * manifest.step_s
        if manifest.per_row:
            self._for = clock[np.minimum(rows + manifest.steps, len(clock) - 1)]
        else:
            self._for = clock[rows] + manifest.steps * manifest.step_s
        self._at, self._measured = clock[rows[0] :], trial.table.column(self._target.name)[rows[0] :]
        self._reach = max(CLOSE_UP_STEPS, CLOSE_UP_HORIZONS * manifest.steps)
        self._misses = list(self._worst_misses())

    def against_truth(self) -> Html:
        return self._traces("All the held-out rows", slice(None), self._at[0], self._at[-1])

    def worst_misses(self) -> Listing:
        score, units, rows = self._score, self._target.units, list[tuple[object, ...]]()
        for entry in self._misses:
            levels = (level(each[entry, 0], units) for each in (score.truth, score.value))
            when = self._when(entry)
            rows.append((when if rows else Link(when, self._anchor), *levels, amount(score.errors[entry, 0], units)))
        said = "Forecast" if self._manifest.steps else "Estimate"
        return Listing("The worst misses", ("When", "Measured", said, "Off by"), rows)

    def close_up(self) -> Html:
        worst, reach_s = self._misses[0], self._reach * self._manifest.step_s
        start, end = self._for[worst] - reach_s, self._for[worst] + reach_s
        entries = slice(self._for.searchsorted(start), self._for.searchsorted(end, "right"))
        return self._traces(f"The worst miss, at {self._when(worst)}", entries, start, end, self._anchor)

    def by_step(self, others: Mapping[str, Accuracy]) -> Html:
        manifest = self._manifest
        horizon_s = manifest.steps * manifest.step_s
        unit, size = ("hours", 3600) if horizon_s > 7200 else ("minutes", 60) if horizon_s > 120 else ("seconds", 1)
        x = np.arange(manifest.steps + 1) * (1 if manifest.per_row else manifest.step_s / size)
        lines = [Curve("no change", x, [0, *self._all_steps.no_change_by_step], "plain")]
        for (name, score), colour in zip(others.items(), COLOURS[1:], strict=False):
            lines.append(Curve(name, x, [0, *score.mae_by_step], colour))
        lines.append(Curve("this model", x, [0, *self._all_steps.mae_by_step], "model"))
        across = f"{'rows' if manifest.per_row else unit} ahead"
        return chart("Mean error, by how far ahead", lines, across, self._target.units)

    def scatter(self) -> Html:
        truth, value, units = self._score.truth, self._score.value, self._target.units
        ends = [np.nanmin(truth), np.nanmax(truth)]
        layers: list[Layer] = [
            Dots("estimate", truth[:, 0], value[:, 0], "model"),
            Curve("perfect", ends, ends, "plain", "limit"),
        ]
        return chart("Estimate against measurement", layers, f"measured{f' ({units})' * bool(units)}", units)

    def _worst_misses(self) -> Iterator[int]:
        """Far enough apart not to be one and the same."""
        errors = np.nan_to_num(self._score.errors[:, 0], nan=-1)
        for _ in range(MOST_MISSES):
            if errors[worst := int(errors.argmax())] >= 0:
                yield worst
            errors[max(worst - self._reach, 0) : worst + self._reach] = -1

    def _when(self, entry: int) -> str:
        at = self._for[entry]
        return self._local.text(at) if self._local else f"held-out row {self._row(at):.0f}"

    def _row(self, at: np.ndarray) -> np.ndarray:
        return (at - self._at[0]) / self._manifest.step_s + 1

    def _place(self, at: np.ndarray) -> np.ndarray:
        return at if self._local else self._row(at)

    def _traces(self, caption: str, entries: slice, start: float, end: float, anchor: str = "") -> Html:
        score, place = self._score, self._place
        rows = slice(self._at.searchsorted(start), self._at.searchsorted(end, "right"))
        at, measured, made_for = place(self._at[rows]), self._measured[rows], place(self._for[entries])
        x, value, low, high = broken_at_gaps(
            made_for, *(each[entries, 0] for each in (score.value, score.low, score.high))
        )
        name = f"forecast made {ahead(self._manifest)} before" if self._manifest.steps else "estimate"
        layers: list[Layer] = [Band("its 90% band", x, low, high), Curve(name, x, value, "model")]
        known = np.isfinite(measured)
        line_at, line = broken_at_gaps(at[known], measured[known])
        layers.append(Curve("measured", line_at, line) if known.mean() > 0.5 else Dots("measured", at, measured))
        if self._high is not None and (not anchor or (measured >= self._high).any()):
            layers.append(Curve("limit", at[[0, -1]], [self._high] * 2, "alarm", "limit"))
        worst = self._misses[:1]
        layers.append(Dots("the worst miss", place(self._for[worst]), score.truth[worst, 0], "alarm", "crossing"))
        across = TimeAxis(np.union1d(at, made_for), self._local) if self._local else "held-out rows"
        return chart(caption, layers, across, self._target.units, anchor)


def curves(found: Mapping[str, Mapping[str, Sequence[float]]]) -> Iterator[Html]:
    for title, lines in found.items():
        layers: list[Layer] = []
        for (name, values), colour in zip(lines.items(), COLOURS, strict=False):
            if values:
                kind = Curve if len(values) > 1 else Dots
                layers.append(kind(CURVE_NAMES.get(name, name), np.arange(len(values)) + 1, values, colour))
        if layers:
            yield chart(title, layers, title.rpartition(" by ")[2].lower(), "scaled error")
