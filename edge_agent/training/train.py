"""From a table to a model folder."""

import dataclasses
from pathlib import Path

import msgspec
import numpy as np

from edge_agent.backtest.accuracy import score_predictions, thin_labels
from edge_agent.backtest.predict import mask_invalid, predict_table, score_warnings
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.core.arrays import Floats, Indices
from edge_agent.core.manifest import Manifest, write_manifest
from edge_agent.tables.table import Table
from edge_agent.training.builtin_trial import try_builtin
from edge_agent.training.calibration.calibrate import calibrate
from edge_agent.training.calibration.uncertainty import with_uncertainty
from edge_agent.training.data.description import draft_manifest
from edge_agent.training.data.problem import FittedModel, Problem, Progress
from edge_agent.training.data.samples import cut_samples
from edge_agent.training.data.season import find_season
from edge_agent.training.data.split import on_all_samples, split_problem
from edge_agent.training.export.folder import staged
from edge_agent.training.export.networks import export, run_folder
from edge_agent.training.methods import Method, load_method
from edge_agent.training.methods.input_selection import grey_grades, keep, wants_selection
from edge_agent.training.options import TrainingOptions
from edge_agent.training.report.page import write_report
from edge_agent.training.results import TrainingResult, Trial

MOST_CALIBRATED, MOST_TRIED = 6000, 4000  # samples
ENOUGH_VALUES, MOST_FOR_FEW = 150, 30_000  # where lab values are sparse, so many are sought in up to so many samples
SEASONS, LONGEST_SEASONS = 7, 1024  # the window holds so many cycles, or so many samples


def train(
    table: Table, options: TrainingOptions, out: Path, progress: Progress = lambda stage, share: None
) -> TrainingResult:
    """Try the method on held-out rows, fit it again on all of them, and replace `out` only if all went well."""
    method = load_method(options.method)
    table = mask_invalid(table, options.valid)
    problem, held_out = prepare(table, options, progress)
    if grades := grey_grades(problem) if wants_selection(problem) else {}:
        # The options now name what was kept, so a model that is trained again reads the same signals.
        options = msgspec.structs.replace(options, inputs=keep(problem, grades), select="none")
        problem, held_out = prepare(table, options, progress)
    with staged(out) as folder:
        linear = trial = try_method(load_method("linear"), problem, held_out, table, folder)
        if options.method != "linear":
            trial = try_method(method, problem, held_out, table, folder)
        warnings = try_warnings(problem, trial, folder)
        if grades:
            trial = dataclasses.replace(trial, fitted=dataclasses.replace(trial.fitted, ranking=grades))
        progress("calibrating", 0)
        manifest = calibrated(problem, folder, held_out[-1] + 1)
        final, whole = trial.fitted, problem
        if final.refit:
            whole = on_all_samples(problem, held_out)
            final = final.refit(whole)
        mismatch = export(final, whole, folder)
        if final.unseen is not None:
            manifest = _calibrated_throughout(problem, folder, final.unseen)
        manifest = with_uncertainty(manifest, problem, folder)
        responses = () if options.paper else whole.responses
        training = TrainingResult(
            manifest, problem, trial, linear, mismatch, table, warnings, try_builtin(problem, trial), responses
        )
        write_manifest(manifest, folder)
        write_report(training, folder)
    return training


def prepare(
    table: Table, options: TrainingOptions, progress: Progress = lambda stage, share: None
) -> tuple[Problem, Indices]:
    manifest = draft_manifest(table, options)
    problem, held_out = split_problem(cut_samples(table, manifest), manifest, options, progress, table.source)
    season = find_season(problem.samples, manifest, problem.check[-1])
    if (window := min(SEASONS * season + 2, LONGEST_SEASONS)) > manifest.window:
        manifest = draft_manifest(table, options, window)
        problem, held_out = split_problem(cut_samples(table, manifest), manifest, options, progress, table.source)
    return dataclasses.replace(problem, season=season), held_out


def try_method(method: Method, problem: Problem, held_out: Indices, table: Table, folder: Path) -> Trial:
    """Fit, export into `folder`, and run the held-out rows through the daemon's pipeline."""
    fitted = method(problem)
    problem.progress("trying it on the latest rows", 0)
    export(fitted, problem, folder)
    return try_folder(fitted, problem, held_out, table, folder)


def try_folder(fitted: FittedModel, problem: Problem, held_out: Indices, table: Table, folder: Path) -> Trial:
    manifest = calibrated(problem, folder, held_out[0])
    write_manifest(manifest, folder)
    samples, options = problem.samples, problem.options
    first = max(held_out[0], len(samples) - _enough(problem, MOST_TRIED))
    warm = samples.rows[max(first - manifest.window, 0)]
    tried = _from_row(table, warm)
    given = tried if manifest.steps else thin_labels(tried, manifest, options.label_every or 1)
    predictions = predict_table(folder, given)
    first_row = int(samples.rows[first] - warm)
    predictions = predictions.only(predictions.rows >= first_row)
    return Trial(fitted, tried, predictions, score_predictions(predictions, tried, given), int(first), first_row)


def try_warnings(problem: Problem, trial: Trial, folder: Path) -> list[ScoredSignal]:
    """While `folder` still holds the model that never saw the trial's rows."""
    high = problem.options.high
    return score_warnings(folder, trial.table, high, trial.first_row) if high is not None and problem.forecasts else []


def calibrated(problem: Problem, folder: Path, stop: int) -> Manifest:
    start = max(problem.check[0], stop - _enough(problem, MOST_CALIBRATED))
    answers = run_folder(folder, problem.manifest, problem.samples, start, stop)
    return calibrate(problem.manifest, problem.samples, start, answers, problem.label_every)


def _enough(problem: Problem, usual: int) -> int:
    """A number of samples."""
    between = np.ptp(problem.check) / len(problem.check)
    return max(usual, min(round(ENOUGH_VALUES * between), MOST_FOR_FEW))


def _calibrated_throughout(problem: Problem, folder: Path, unseen: Floats) -> Manifest:
    samples = problem.samples
    answers = run_folder(folder, problem.manifest, samples, 0, len(samples))
    answers.members[:, 0] = problem.scaling.decode(unseen, samples)
    return calibrate(problem.manifest, samples, 0, answers, problem.label_every)


def _from_row(table: Table, row: int) -> Table:
    starts = (0, *(start - row for start in table.run_starts if start > row))
    moved_s = table.moved_s[-len(starts) :]
    return dataclasses.replace(
        table, values=table.values[row:], times=table.times[row:], run_starts=starts, moved_s=moved_s
    )
