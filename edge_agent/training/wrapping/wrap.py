"""From an ONNX file and a recording to a model folder. The recording gives ranges, the band and the report."""

import dataclasses
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from edge_agent.backtest.predict import mask_invalid
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.manifest import MODEL_FILE, write_manifest
from edge_agent.tables.table import Table
from edge_agent.training.builtin_trial import try_builtin
from edge_agent.training.calibration.uncertainty import with_uncertainty
from edge_agent.training.data.description import WINDOW, draft_manifest
from edge_agent.training.data.problem import Problem
from edge_agent.training.data.samples import cut_samples
from edge_agent.training.data.split import split_problem
from edge_agent.training.export.folder import staged
from edge_agent.training.export.networks import run_folder
from edge_agent.training.methods import load_method
from edge_agent.training.options import TrainingOptions
from edge_agent.training.report.page import write_report
from edge_agent.training.results import TrainingResult
from edge_agent.training.train import MOST_CALIBRATED, calibrated, try_folder, try_method, try_warnings
from edge_agent.training.wrapping.adapter import adapt
from edge_agent.training.wrapping.foreign import ForeignNetwork
from edge_agent.training.wrapping.ports import Usage, match_inputs, match_output

METHOD = "wrapped"
WILD = 3  # an error of so many times the target's whole range is no model's, but a wrong scale's


def wrap(file: Path, table: Table, options: TrainingOptions, usage: Usage, out: Path) -> TrainingResult:
    if file.resolve().parent == out.resolve():
        raise UserError("--out", "that folder holds your ONNX file", "Give a new folder")
    if usage.change and not options.steps:
        raise UserError("--change", "it is for forecasters", "Leave it out, or add --steps")
    foreign = ForeignNetwork(file)
    inputs = match_inputs(foreign, usage)
    usage, table = _in_own_names(usage, options, table), mask_invalid(table, options.valid)
    options = replace(options, inputs=usage.reads, method=METHOD)
    manifest = draft_manifest(table, options, max(WINDOW, inputs[0].layout.length))
    output = match_output(foreign, usage, inputs, len(manifest.targets), max(manifest.steps, 1))
    problem, held_out = split_problem(
        cut_samples(table, manifest), manifest, options, lambda stage, share: None, table.source
    )
    facts = {
        "file": file.name,
        "opset": foreign.opset,
        "reads": ", ".join(usage.reads),
        "window": inputs[0].layout.length,
        "input layout": inputs[0].layout,
        "output": f"{output.name}: {output.layout}",
    }
    with staged(out) as folder:
        linear = try_method(load_method("linear"), problem, held_out, table, folder)
        for stale in list(folder.iterdir()):
            stale.unlink()
        (folder / MODEL_FILE).write_bytes(adapt(foreign.model, inputs, output, usage, manifest).SerializeToString())
        _check_answers(file, problem, folder)
        described = dataclasses.replace(linear.fitted, refit=None, facts=facts)  # the report reads no more of it
        trial = try_folder(described, problem, held_out, table, folder)
        warnings = try_warnings(problem, trial, folder)
        manifest = with_uncertainty(calibrated(problem, folder, held_out[-1] + 1), problem, folder)
        training = TrainingResult(manifest, problem, trial, linear, 0, table, warnings, try_builtin(problem, trial))
        write_manifest(training.manifest, folder)
        write_report(training, folder)
    return training


def _in_own_names(usage: Usage, options: TrainingOptions, table: Table) -> Usage:
    def own(name: str) -> str:
        return table.names[table.index(name)]

    reads, scale = tuple(map(own, usage.reads)), {own(name): pair for name, pair in usage.scale.items()}
    used = {*reads, *map(own, options.targets)}
    if unused := sorted(scale.keys() - used):
        raise UserError("--scale", f'"{unused[0]}" is neither an input nor a target', suggest(unused[0], used))
    if scale and (left := sorted(used - scale.keys())):
        raise UserError("--scale", f'"{left[0]}" has none', f'If it was not scaled, give --scale "{left[0]}=0:1"')
    return dataclasses.replace(usage, reads=reads, scale=scale)


def _check_answers(file: Path, problem: Problem, folder: Path) -> None:
    """Refuse what can only be a mistake of scale. A model that is merely poor is the report's business."""
    manifest, samples = problem.manifest, problem.samples
    start = max(problem.check[0], len(samples) - MOST_CALIBRATED)
    truth = samples.labels[start:]
    answers = run_folder(folder, manifest, samples, start, len(samples)).value.reshape(truth.shape)
    cure = "If it was trained on scaled data, give --scale for each column; and check the order of --inputs"
    if not np.isfinite(answers).all():
        raise UserError(file, "on the recording, some of its answers are not numbers", cure)
    for index, target in enumerate(manifest.targets):
        own, span = answers[:, index], target.high - target.low
        apart = own.min() > target.high or own.max() < target.low
        misses = np.abs(own - truth[:, index])
        if span and (apart or np.nanmedian(misses) > WILD * span):
            cause = (
                f'it answers {own.min():.4g} to {own.max():.4g}, but "{target.name}" '
                f"lies between {target.low:.4g} and {target.high:.4g}"
            )
            raise UserError(file, cause, cure + ", and --change if it forecasts changes" * bool(manifest.steps))
