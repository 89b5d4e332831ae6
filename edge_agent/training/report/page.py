"""Puts the report together: the verdict, then the evidence, then how the model was made."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from edge_agent import __version__
from edge_agent.backtest.accuracy import Accuracy
from edge_agent.backtest.report import warnings
from edge_agent.backtest.report.blocks import Charts, Heading, Html, Listing, ReportBlock, Text, Verdict
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.page import as_page
from edge_agent.backtest.report.sources import extent_of, file_names, source_of
from edge_agent.backtest.report.words import NONE, ahead, amount, count, level, percent
from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Manifest
from edge_agent.core.text.durations import format_duration
from edge_agent.training.export.folder import REPORT_FILE
from edge_agent.training.report import plots
from edge_agent.training.report.reliance import reliance
from edge_agent.training.report.verdict import judge
from edge_agent.training.results import TrainingResult

MOST_PLOTTED = 6  # targets
SHOWN_OPTIONS = "high", "label_every", "seed", "effort", "budget", "paper"
SIMULATED = Verdict(
    "neutral",
    "Trained and judged on simulated data.",
    ["The model fits no real plant, and the figures below say nothing about one."],
)


def write_report(training: TrainingResult, folder: Path) -> None:
    """`folder` holds the finished network."""
    manifest, judgements = training.manifest, judge(training)
    order = sorted(range(len(judgements)), key=lambda index: judgements[index].grade)
    plotted = [index for index in order if training.trial.scores[index].at_horizon.count][:MOST_PLOTTED]
    moves = reliance(training.problem, folder)
    blocks: list[ReportBlock] = [SIMULATED] * all(name.startswith("simulated") for name in file_names(training.table))
    blocks += (judgements[index].of(manifest.targets[index].name) for index in order)
    blocks += [Text(_basis(training)), *_figures(training)]
    if len(judgements) > MOST_PLOTTED:
        blocks.append(Text(f"Only {MOST_PLOTTED} targets are plotted, the worst verdicts first.", small=True))
    for index in plotted:
        blocks += [*_target(training, index), *_ranking(training, index, moves[:, index]), *_warnings(training, index)]
    blocks += _making(training)
    (folder / REPORT_FILE).write_text(as_page(_title(manifest), blocks), encoding="utf-8")


def _title(manifest: Manifest) -> str:
    names = [target.name for target in manifest.targets]
    listed = ", ".join(names) if len(names) <= 4 else f"{len(names)} signals"
    return f"Forecast of {listed}, {ahead(manifest)} ahead" if manifest.steps else f"Soft sensor for {listed}"


def _basis(training: TrainingResult) -> str:
    every = training.problem.options.label_every or 1
    text = f"Judged on the end of {source_of(training.table)}, held out, and run as the gateway would run it."
    if training.trial.fitted.refit:
        text += " The model in this folder was then fitted again, the same way, to all rows."
    if training.manifest.steps:
        return text
    given = f"on one row in {every}" if every > 1 else "wherever the recording has one"
    return f"{text} In the trial it got a lab value {given}, each after it had answered for that row."


def _others(training: TrainingResult, index: int) -> dict[str, Accuracy]:
    """What the user could run instead."""
    others = {"built-in": training.builtin[index]} if training.builtin else {}
    return others if training.manifest.method == "linear" else others | {"linear": training.linear.scores[index]}


def _figures(training: TrainingResult) -> Iterator[ReportBlock]:
    manifest, rows = training.manifest, []
    for index, target in enumerate(manifest.targets):
        score = training.trial.scores[index].at_horizon
        others = (each.at_horizon.mae for each in _others(training, index).values())
        errors = (amount(error, target.units) for error in (score.mae, score.no_change_mae, *others, score.rmse))
        r2 = f"{score.r2:.3f}" if np.isfinite(score.r2) else NONE
        rows.append((target.name, f"{score.count:,}", *errors, percent(score.mape), r2, percent(score.coverage)))
    others_ = map(str.capitalize, _others(training, 0))
    header = ("Target", "Values", "Mean error", '"No change"', *others_, "RMSE", "MAPE", "R²", "In the band")
    yield Listing(f"Errors {ahead(manifest)} ahead" if manifest.steps else "Errors", header, rows)
    yield Text(
        "Beside the model's mean error stand those of what you could use instead. "
        "RMSE weighs large errors more. MAPE is the error as a share of the value, and misleads near zero. "
        'R² is 1 for a perfect model, but a slow signal comes close to that with "no change" too.',
        small=True,
    )


def _target(training: TrainingResult, index: int) -> Iterator[ReportBlock]:
    drawn = plots.TargetPlots(training.trial, index, training.problem.options.high)
    yield Heading(training.manifest.targets[index].name)
    yield Charts("", [drawn.against_truth()])
    beside = drawn.by_step(_others(training, index)) if training.manifest.steps else drawn.scatter()
    yield Charts("", [drawn.close_up(), beside])
    yield drawn.worst_misses()


def _warnings(training: TrainingResult, index: int) -> Iterator[ReportBlock]:
    if training.warnings and (len((signal := training.warnings[index]).overheats.spans) or len(signal.score.warnings)):
        local = LocalTime.of(training.trial.table)
        yield Heading(f"Warnings of {signal.name} at {level(signal.ceiling[0], signal.units)}")
        yield warnings.verdict(signal, local)
        yield from warnings.evidence(signal, warnings.Section(f"target-{index}", local, plots=True), "the defaults")
        yield warnings.TERMS


def _ranking(training: TrainingResult, index: int, moves: Floats) -> Iterator[ReportBlock]:
    manifest = training.manifest
    if not manifest.inputs:
        return
    units, longest = manifest.targets[index].units, max(float(np.nan_to_num(moves).max()), 1e-30)
    ranked = [(manifest.inputs[place].name, float(moves[place])) for place in np.argsort(-moves, kind="stable")]
    rows = [
        (name, amount(move, units), Html(f'<div class="bar" style="width:{np.nan_to_num(move) / longest:.0%}"></div>'))
        for name, move in ranked
    ]
    title = "The inputs that it relies on" + ", beside the signal's own past" * bool(manifest.steps)
    yield Listing(title, ("Input", "Effect", ""), rows)
    yield Text(
        "The effect is how far the answer moves when that input alone is taken from another time. "
        "It shows which sensors the model needs, and is no proof of cause.",
        small=True,
    )


def _steps(training: TrainingResult) -> Listing:
    """Every step of the recording, once."""
    problem, first_tried = training.problem, training.trial.first_step
    held_out = int(problem.check[-1]) + 1
    parts = {
        "Learned from": int(problem.check[0]),
        "Used to choose its settings": held_out - int(problem.check[0]),
        "Held out, before the trial": first_tried - held_out,
        "Held out, and tried": len(problem.samples) - first_tried,
        "All": len(problem.samples),
    }
    return Listing("What the steps were used for", (), [(use, f"{steps:,}") for use, steps in parts.items() if steps])


def _delays(training: TrainingResult) -> dict[str, str]:
    manifest, found = training.manifest, dict[str, list[str]]()
    for response in training.responses:
        dead, lag = (
            f"{steps:g} rows" if manifest.per_row else format_duration(steps * manifest.step_s)
            for steps in (response.dead_time, response.lag)
        )
        found.setdefault(manifest.inputs[response.column].name, []).append(f"dead time {dead}, lag {lag}")
    return {f"delay of {name}": "; ".join(texts) for name, texts in found.items()}


def _making(training: TrainingResult) -> Iterator[ReportBlock]:
    manifest, fitted = training.manifest, training.trial.fitted
    given = msgspec.to_builtins(training.problem.options)
    facts = {
        "data": f"{source_of(training.table)}: {extent_of(training.table)}",
        "method": manifest.method,
        "one step": "one row" if manifest.per_row else format_duration(manifest.step_s),
        "it looks back": count(manifest.window, "step"),
        **{f"--{key.replace('_', '-')}": given[key] for key in SHOWN_OPTIONS if key in given},
        **fitted.facts,
        **_delays(training),
        "made by": f"edge-agent {__version__}",
    }
    yield Heading("How it was made")
    yield Listing("", (), list(facts.items()))
    yield from (Text(note, small=True) for note in training.table.notes)
    yield _steps(training)
    yield Text("A tried step is scored where its outcome was measured. Those are the values counted above.", small=True)
    if drawn := list(plots.curves(fitted.curves)):
        yield Charts("Training and search", drawn)
        yield Text("A curve that still falls at its end may gain from a higher --effort or --budget.", small=True)
    kept = {column.name for column in manifest.inputs}
    grades = sorted(fitted.ranking.items(), key=lambda pair: -pair[1])
    rows = [(name, f"{grade:.3f}", "kept" if name in kept else "dropped") for name, grade in grades]
    yield Listing("Input selection", ("Input", "Grey relational grade", ""), rows)
    ranges = [
        (column.name, level(column.low, column.units), level(column.high, column.units))
        for column in (*manifest.targets, *manifest.inputs)
    ]
    yield Listing("The ranges in the recording", ("Signal", "Lowest", "Highest"), ranges)
    yield Text("Nothing in this report shows how the model behaves outside these ranges.", small=True)
