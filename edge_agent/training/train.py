"""From a table to a model folder."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import msgspec

from edge_agent.backtest.predict import Predictions, mask_invalid, predict_table
from edge_agent.backtest.scores import Score, score_predictions, thin_labels
from edge_agent.core.manifest import Manifest, write_manifest
from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.tables.table import Table
from edge_agent.training.calibrate import calibrate
from edge_agent.training.export import export, run_folder
from edge_agent.training.folder import staged
from edge_agent.training.methods import Method, load_method
from edge_agent.training.outline import outline
from edge_agent.training.pose import on_all_samples, pose
from edge_agent.training.problem import Fitted, Problem, Progress
from edge_agent.training.recipe import Recipe
from edge_agent.training.report.page import write_report
from edge_agent.training.samples import Indices, cut_samples
from edge_agent.training.season import find_season
from edge_agent.training.selection import grey_grades, keep, wants_selection

MOST_CALIBRATED, MOST_TRIED = 6000, 4000  # samples
SEASONS, LONGEST_SEASONS = 7, 1024  # the window holds so many cycles, or so many samples


@dataclass(frozen=True, eq=False)
class Trial:
    """A method's results on the latest samples, which it saw neither in fitting nor in choosing its settings."""

    fitted: Fitted
    table: Table  # the rows that it was tried on, with every label
    predictions: Predictions
    scores: list[Score]


@dataclass(frozen=True, eq=False)
class Training:
    manifest: Manifest
    problem: Problem
    trial: Trial
    linear: Trial  # the same trial of the method `linear`
    mismatch: float  # between the ONNX files and the trained model, as a share of the outputs' scale


def train(table: Table, recipe: Recipe, out: Path, progress: Progress = lambda stage, share: None) -> Training:
    """Try the method on held-out rows, fit it again on all of them, and replace `out` only if all went well."""
    method = load_method(recipe.method)
    table = mask_invalid(table, recipe.valid)
    problem, held_out = pose_table(table, recipe, progress)
    if grades := grey_grades(problem) if wants_selection(problem) else {}:
        # The recipe now names what was kept, so a model that is trained again reads the same signals.
        recipe = msgspec.structs.replace(recipe, inputs=keep(problem, grades), select="none")
        problem, held_out = pose_table(table, recipe, progress)
    with staged(out) as folder:
        linear = trial = try_method(load_method("linear"), problem, held_out, table, folder)
        if recipe.method != "linear":
            trial = try_method(method, problem, held_out, table, folder)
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
        training = Training(manifest, problem, trial, linear, mismatch)
        write_manifest(manifest, folder)
        write_report(training, folder)
    return training


def pose_table(table: Table, recipe: Recipe, progress: Progress = lambda stage, share: None) -> tuple[Problem, Indices]:
    manifest = outline(table, recipe)
    problem, held_out = pose(cut_samples(table, manifest), manifest, recipe, progress, table.source)
    season = find_season(problem.samples, manifest, problem.check[-1])
    if (window := min(SEASONS * season + 2, LONGEST_SEASONS)) > manifest.window:
        manifest = outline(table, recipe, window)
        problem, held_out = pose(cut_samples(table, manifest), manifest, recipe, progress, table.source)
    return dataclasses.replace(problem, season=season), held_out


def try_method(method: Method, problem: Problem, held_out: Indices, table: Table, folder: Path) -> Trial:
    """Fit, export into `folder`, and run the held-out rows through the daemon's pipeline."""
    fitted = method(problem)
    problem.progress("trying it on the latest rows", 0)
    export(fitted, problem, folder)
    return try_folder(fitted, problem, held_out, table, folder)


def try_folder(fitted: Fitted, problem: Problem, held_out: Indices, table: Table, folder: Path) -> Trial:
    manifest = calibrated(problem, folder, held_out[0])
    write_manifest(manifest, folder)
    samples, recipe = problem.samples, problem.recipe
    first = max(held_out[0], len(samples) - MOST_TRIED)
    warm = samples.rows[max(first - manifest.window, 0)]
    tried = _from_row(table, warm)
    given = tried if manifest.steps else thin_labels(tried, manifest, recipe.label_every or 1)
    predictions = predict_table(folder, given)
    predictions = predictions.only(predictions.rows >= samples.rows[first] - warm)
    return Trial(fitted, tried, predictions, score_predictions(predictions, tried, given, recipe.high))


def calibrated(problem: Problem, folder: Path, stop: int) -> Manifest:
    start = max(problem.check[0], stop - MOST_CALIBRATED)
    answers = run_folder(folder, problem.manifest, problem.samples, start, stop)
    return calibrate(problem.manifest, problem.samples, start, answers, problem.label_every)


def _calibrated_throughout(problem: Problem, folder: Path, unseen: Floats) -> Manifest:
    samples = problem.samples
    answers = run_folder(folder, problem.manifest, samples, 0, len(samples))
    answers.members[:, 0] = problem.scaling.decode(unseen, samples)
    return calibrate(problem.manifest, samples, 0, answers, problem.label_every)


def _from_row(table: Table, row: int) -> Table:
    starts = (0, *(start - row for start in table.run_starts if start > row))
    return dataclasses.replace(table, values=table.values[row:], times=table.times[row:], run_starts=starts)
