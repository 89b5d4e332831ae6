"""One model folder's round: gather healthy history, train on its earlier part, and judge on the latest."""

import dataclasses
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from edge_agent.config.sections.models import Model
from edge_agent.config.settings import Config
from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.core.manifest import MANIFEST_FILE, Manifest, read_manifest, write_manifest
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.predictors.trained.streams import resolve
from edge_agent.retraining import versions
from edge_agent.retraining.abnormal import find_abnormal
from edge_agent.retraining.comparison import TOLERATED_IN_FAULTS, compare, rows_of
from edge_agent.retraining.faults import find_faults, states_at
from edge_agent.retraining.recording import read_steps
from edge_agent.tables.table import Table
from edge_agent.training.methods import METHODS
from edge_agent.training.options import TrainingOptions

MOST_ROWS, MOST_CELLS = 100_000, 1_000_000
JUDGED_SHARE = 0.2
LEAST_HORIZONS, LEAST_LABS = 20, 20  # to judge on; training needs four times as many
LEAST_MOVEMENT = 0.5  # the error of "no change" in the judged rows, over the running model's usual error
HOLD_DAYS = 30
DAY_S = 86400


@dataclass(frozen=True)
class RetrainResult:
    replaced: bool
    message: str


class _ModelKept(Exception):
    """Why the running model stays. It is no failure."""


def retrain(config: Config, folder: Path, uses: Sequence[Model]) -> RetrainResult:
    """`uses` are the config's tables that name the folder. One model is trained on the history of them all."""
    read_manifest(folder)
    with versions.working_on(folder):
        try:
            return RetrainResult(True, f"replaced: {_replace(config, folder, uses)}")
        except _ModelKept as kept:
            return RetrainResult(False, f"kept: {kept}")


def restore(config: Config, folder: Path, uses: Sequence[Model]) -> RetrainResult:
    with versions.working_on(folder):
        if (former := versions.former_of(folder)) is None:
            raise UserError(folder, "its former model is gone", "Restore a backup")
        candidate = versions.draft(folder, former)
        _check_loads(config, uses, candidate)
        versions.promote(candidate, folder, (folder / MANIFEST_FILE).read_bytes(), "retrain --restore", restored=True)
    return RetrainResult(True, f"the former model is back, and retrain leaves it alone for {HOLD_DAYS} days")


def _replace(config: Config, folder: Path, uses: Sequence[Model]) -> str:
    as_found, manifest = (folder / MANIFEST_FILE).read_bytes(), read_manifest(folder)
    options = _options(manifest)
    record = versions.read_record(folder)
    if record and record.restored and (left := HOLD_DAYS - (time.time() - record.time.timestamp()) / DAY_S) > 0:
        raise _ModelKept(f"it was restored by hand, and is left alone for {math.ceil(left)} more days")
    # A date in the future comes from a made-up clock, and says nothing of this plant's history.
    seen_until = until if (until := manifest.trained_until) and until < time.time() + DAY_S else -math.inf
    healthy, faulty = _gather(config, manifest, uses)
    split = _split(manifest, healthy, seen_until)
    candidate = versions.draft(folder, folder)
    _train([rows_of(table, table.times <= split) for table in healthy], options, candidate)
    write_manifest(replace(read_manifest(candidate), trained_until=split, options=manifest.options), candidate)
    _check_loads(config, uses, candidate)

    errors = compare(folder, candidate, manifest, healthy, split)
    usual = np.resize([target.error for target in manifest.targets], errors.no_change.shape[1])
    if not (np.fmax.reduce(errors.no_change) > LEAST_MOVEMENT * usual).any():
        raise _ModelKept("the plant stood nearly still in the latest history, which shows nothing of how a model works")
    verdict = f"on the latest history, a new model's error is {errors.ratio:.0%} of the running one's"
    if objection := errors.objection():
        raise _ModelKept(f"{verdict}, {objection}")
    if (_measured(manifest, faulty) > seen_until).sum() >= _least(manifest) / 4:
        in_faults = compare(folder, candidate, manifest, faulty, seen_until).ratio
        if in_faults > TOLERATED_IN_FAULTS:
            raise _ModelKept(f"{verdict}, but {in_faults:.0%} around its faults, where it matters most")
    versions.promote(candidate, folder, as_found, verdict)
    return verdict


def _options(manifest: Manifest) -> TrainingOptions:
    """The model's own, restated for a table that has one row a step and lab values as sparse as they really are."""
    if manifest.method not in METHODS or not manifest.options:
        raise _ModelKept("it was not made by `edge-agent train`, so it cannot be trained again")
    return replace(
        msgspec.convert(manifest.options, TrainingOptions),
        targets=tuple(target.name for target in manifest.targets),
        inputs=tuple(column.name for column in manifest.inputs),
        steps=manifest.steps or None,
        horizon_s=None,
        step_s=None,
        per_row=manifest.per_row,
        label_every=None,
        select="none",
        units={},
        valid={column.name: column.valid for column in (*manifest.targets, *manifest.inputs) if column.valid},
    )


def _gather(config: Config, manifest: Manifest, uses: Sequence[Model]) -> tuple[list[Table], list[Table]]:
    """Each stream's healthy rows, and its rows around the plant's faults."""
    most_rows = min(MOST_ROWS, MOST_CELLS // (len(manifest.targets) + len(manifest.inputs))) // len(uses)
    healthy, faulty = [], []
    for use in uses:
        stream = resolve(use, manifest, config)
        table = read_steps(config, manifest, stream, use.trigger, most_rows)
        plant, probe = find_faults(config.gateway.state_dir, stream.signals, table.times)
        plant |= find_abnormal(config, manifest, stream.signals, table.times)
        for signal in stream.outputs if manifest.steps else (*stream.outputs, *stream.signals):
            probe |= states_at(config.gateway.state_dir, signal, table.times)[1]  # off: neither learned nor scored
        healthy.append(rows_of(table, ~plant & ~probe))
        faulty.append(rows_of(table, plant & ~probe))
    return healthy, faulty


def _split(manifest: Manifest, tables: list[Table], seen_until: float) -> float:
    """The time after which rows judge, and neither model has learnt from them."""
    least, what = _least(manifest), "healthy steps" if manifest.steps else "lab values"
    times = _measured(manifest, tables)
    if len(times) < (needed := round(least / JUDGED_SHARE)):
        raise _ModelKept(f"there is too little history so far: {len(times)} {what}, of the {needed} needed")
    split = max(float(times[-round(JUDGED_SHARE * len(times)) - 1]), seen_until)
    if (new := int((times > split).sum())) < least:
        raise _ModelKept(f"there is too little history since it was trained: {new} {what}, of the {least} needed")
    return split


def _least(manifest: Manifest) -> int:
    return LEAST_HORIZONS * max(manifest.steps, 5) if manifest.steps else LEAST_LABS


def _measured(manifest: Manifest, tables: list[Table]) -> Floats:
    """The times of the values of the target that has fewest."""
    times = np.concatenate([table.times for table in tables])
    known = np.isfinite(np.vstack([table.values[:, : len(manifest.targets)] for table in tables]))
    return np.sort(times[known[:, known.sum(axis=0).argmin()]])


def _train(tables: list[Table], options: TrainingOptions, out: Path) -> None:
    from edge_agent.training.train import train  # a round with too little history need not load it

    tables, end = [table for table in tables if len(table.times)], math.inf
    times: list[Floats] = []
    for table in reversed(tables):  # each stream is a run of its own, and runs must not overlap
        times.insert(0, table.times - max(table.times[-1] + table.period_s - end, 0))
        end = times[0][0]
    joined = dataclasses.replace(
        tables[-1],
        values=np.vstack([table.values for table in tables]),
        times=np.concatenate(times),
        run_starts=tuple(np.cumsum([0, *map(len, times[:-1])]).tolist()),
    )
    try:
        train(joined, options, out)
    except UserError as error:
        if error.place != joined.source:
            raise
        raise _ModelKept(f"there is too little history so far: {error.cause}") from None


def _check_loads(config: Config, uses: Sequence[Model], candidate: Path) -> None:
    Pipeline(replace(config, model=tuple(replace(use, path=candidate) for use in uses)))
