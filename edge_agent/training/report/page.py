"""Puts the report together: the verdict, then the evidence, then how the model was made."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edge_agent.backtest import charts
from edge_agent.backtest.markup import Html, page, table, tag
from edge_agent.core.durations import format_duration
from edge_agent.core.manifest import Manifest
from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.training.data.samples import cut_samples
from edge_agent.training.export.folder import REPORT_FILE
from edge_agent.training.report import plots
from edge_agent.training.report.reliance import reliance
from edge_agent.training.report.verdict import Grade, Verdict, ahead, amount, figure, judge, percent
from edge_agent.training.results import Training

MOST_PLOTTED = 6  # targets
POINTS, ALL_POINTS = 700, 1800  # in a target's trace, and in those of all targets
COLOURS = {
    Grade.FAILS: charts.RED,
    Grade.UNPROVEN: charts.AMBER,
    Grade.MARGINAL: charts.AMBER,
    Grade.USEFUL: charts.GREEN,
}


def write_report(training: Training, folder: Path) -> None:
    """`folder` holds the finished network."""
    manifest = training.manifest
    scored = zip(manifest.targets, training.trial.scores, training.linear.scores, benched_shares(training), strict=True)
    verdicts = [judge(manifest, *each) for each in scored]
    order = sorted(range(len(verdicts)), key=lambda index: verdicts[index].grade)
    plotted = [index for index in order if training.trial.scores[index].count][:MOST_PLOTTED]
    moves = reliance(training.problem, folder)
    parts = [*(_box(verdicts[index]) for index in order), tag("p", _basis(training)), *_figures(training)]
    for index in plotted:
        parts += _target(training, index, min(POINTS, ALL_POINTS // len(plotted)))
        parts += _ranking(training, index, moves[:, index])
    if len(verdicts) > MOST_PLOTTED:
        parts.append(_note(f"Only {MOST_PLOTTED} targets are plotted, the worst verdicts first."))
    parts += _making(training)
    (folder / REPORT_FILE).write_text(page(_title(manifest), *parts), encoding="utf-8")


def benched_shares(training: Training) -> list[float]:
    """For each target, the share of the trial's steps with no answer. The first window only warms the model up."""
    trial, manifest = training.trial, training.manifest
    steps = len(cut_samples(trial.table, manifest)) - manifest.window
    answered = np.isfinite(trial.predictions.value[:, :, 0]).sum(axis=0)
    return (np.maximum(steps - answered, 0) / max(steps, 1)).tolist()


def _title(manifest: Manifest) -> str:
    names = [target.name for target in manifest.targets]
    listed = ", ".join(names) if len(names) <= 4 else f"{len(names)} signals"
    return f"Forecast of {listed}, {ahead(manifest)} ahead" if manifest.steps else f"Soft sensor for {listed}"


def _box(verdict: Verdict) -> Html:
    style = f"border-left:6px solid {COLOURS[verdict.grade]};background:#f5f7f8;padding:.1em 1em;margin:.7em 0"
    text = tag("p", tag("strong", verdict.headline), Html("<br>"), " ".join(verdict.reasons))
    return Html(f'<div style="{style}">{text}</div>')


def _basis(training: Training) -> str:
    every = training.problem.options.label_every or 1
    steps = len(training.trial.predictions.rows)
    text = f"Judged on the last {steps} steps of the recording, held out, and run as the gateway would run them."
    if training.trial.fitted.refit:
        text += " The model in this folder was then fitted again, the same way, to all rows."
    if training.manifest.steps:
        return text
    given = f"on one row in {every}" if every > 1 else "wherever the recording has one"
    return f"{text} In the trial it got a lab value {given}, each after it had answered for that row."


def _figures(training: Training) -> Iterator[Html]:
    manifest, high = training.manifest, training.problem.options.high
    scored = list(zip(manifest.targets, training.trial.scores, training.linear.scores, strict=True))
    yield table(
        ("", "MAE", '"No change"', "Linear", "RMSE", "MAPE", "R²", "In the band"),
        (
            (
                target.name,
                *(amount(error, target) for error in (score.mae, score.no_change_mae, linear.mae, score.rmse)),
                percent(score.mape),
                f"{score.r2:.3f}" if np.isfinite(score.r2) else "–",
                percent(score.coverage),
            )
            for target, score, linear in scored
        ),
    )
    yield _note(
        'MAE is the mean error; the next two columns are the MAE of "no change" and of a linear model. '
        "RMSE weighs large errors more. MAPE is the error as a share of the value, and misleads near zero. "
        'R² is 1 for a perfect model, but a slow signal comes close to that with "no change" too.'
    )
    for target, score, _ in scored if high is not None else ():
        limit = f"{target.name} at {high:g} {target.units or ''}".rstrip()
        if np.isfinite(score.recall):
            text = f"it called {percent(score.recall)} of the values at or over the limit (recall)"
        else:
            text = "the held-out rows never reached the limit, so nothing shows that it would warn"
        if np.isfinite(score.precision):
            text += f"; {percent(score.precision)} of its calls came true (precision)"
        yield tag("p", tag("strong", f"Overheat of {limit}: "), f"{text}.")


def _target(training: Training, index: int, points: int) -> Iterator[Html]:
    manifest, trial, high = training.manifest, training.trial, training.problem.options.high
    yield tag("h2", manifest.targets[index].name)
    yield plots.against_truth(trial, index, points, high)
    if manifest.steps:
        yield tag("h3", "The stretch where it moved most, and the error by horizon")
        linear = None if manifest.method == "linear" else training.linear.scores[index]
        yield Html(plots.close_up(trial, index, high) + plots.by_horizon(trial, linear, index))
    else:
        yield tag("h3", "The stretch where it moved most, and estimate against measurement")
        yield Html(plots.close_up(trial, index, high) + plots.scatter(trial, index, points))


def _ranking(training: Training, index: int, moves: Floats) -> Iterator[Html]:
    manifest = training.manifest
    if not manifest.inputs:
        return
    target, longest = manifest.targets[index], max(float(np.nan_to_num(moves).max()), 1e-30)

    def bar(move: float) -> Html:
        return Html(f'<div style="background:{charts.BLUE};height:9px;width:{240 * move / longest:.0f}px"></div>')

    ranked = [(manifest.inputs[place].name, float(moves[place])) for place in np.argsort(-moves, kind="stable")]
    yield tag("h3", "The inputs that it relies on", ", beside the signal's own past" * bool(manifest.steps))
    yield table(("Input", "Effect", ""), ((name, amount(move, target), bar(move)) for name, move in ranked))
    yield _note(
        "The effect is how far the answer moves when that input alone is taken from another time. "
        "It shows which sensors the model needs, and is no proof of cause."
    )


def _making(training: Training) -> Iterator[Html]:
    manifest, fitted = training.manifest, training.trial.fitted
    yield tag("h2", "How it was made")
    facts = {
        "method": manifest.method,
        "one step": "one row" if manifest.per_row else format_duration(manifest.step_s),
        "steps in the recording": len(training.problem.samples),
    }
    yield table(("Setting", "Value"), (facts | fitted.facts).items())
    if drawn := "".join(plots.curves(fitted.curves)):
        yield tag("h3", "Training and search")
        yield Html(drawn)
        yield _note("A curve that still falls at its end may gain from a higher --effort or --budget.")
    if fitted.ranking:
        kept = {column.name for column in manifest.inputs}
        grades = sorted(fitted.ranking.items(), key=lambda pair: -pair[1])
        yield tag("h3", "Input selection")
        rows = ((name, f"{grade:.3f}", "kept" if name in kept else "dropped") for name, grade in grades)
        yield table(("Input", "Grey relational grade", ""), rows)
    yield tag("h3", "The ranges in the recording")
    columns = (*manifest.targets, *manifest.inputs)
    rows_ = ((column.name, figure(column.low), figure(column.high), column.units or "") for column in columns)
    yield table(("Signal", "Lowest", "Highest", "Units"), rows_)
    yield _note("Nothing in this report shows how the model behaves outside these ranges.")


def _note(text: str) -> Html:
    return tag("p", tag("small", text))
