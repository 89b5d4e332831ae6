"""From a table and the options to a manifest that lacks only what training finds out."""

import math

import msgspec
import numpy as np

from edge_agent.core.errors import UserError
from edge_agent.core.manifest import MOST_STEPS, Column, Manifest, Target
from edge_agent.core.text.durations import format_duration
from edge_agent.tables.table import Table
from edge_agent.training.data.outliers import without_outliers
from edge_agent.training.options import TrainingOptions

WINDOW = 192
MOST_COLUMNS = 64
LONGEST_PERIOD_S = 86400  # the slowest poll
LARGEST = 1e17  # its square still fits a float32
USUAL_STEPS = 40  # a horizon of more rows than this is cut into longer steps
LEAST_FILLED = 0.5  # an emptier column is not taken as an input unasked


def draft_manifest(table: Table, options: TrainingOptions, window: int = WINDOW) -> Manifest:
    if not options.targets:
        raise UserError("--target", "it names no column", "Give the one to forecast or estimate")
    targets = list(dict.fromkeys(table.names[table.index(name)] for name in options.targets))
    steps, step_s = _timing(table, options)
    if options.inputs is None:
        filled = np.isfinite(table.values).mean(axis=0) >= LEAST_FILLED
        inputs = [name for name, usable in zip(table.names, filled, strict=True) if usable and name not in targets]
    else:
        inputs = list(dict.fromkeys(table.names[table.index(name)] for name in options.inputs))
    if not steps and (both := set(inputs) & set(targets)):
        cure = "Leave it out of --inputs, or add --steps to forecast it"
        raise UserError("--inputs", f'"{both.pop()}" cannot be estimated from itself', cure)
    inputs = [name for name in inputs if name not in targets]
    if not steps and not inputs:
        raise UserError(table.source, "an estimator needs inputs", "Name them with --inputs, or add --steps")
    if len(inputs) + len(targets) > MOST_COLUMNS:
        cause = f"{len(inputs) + len(targets)} columns are more than the {MOST_COLUMNS} that a model can read"
        raise UserError(table.source, cause, "Choose the ones that matter with --inputs")
    if not steps and (bad := [name for name in targets if set(name) & set("/+#")]):
        cause = f'"{bad[0]}" would become part of an MQTT topic, where / + and # are reserved'
        raise UserError("--target", cause, "Rename the column")
    units = {**table.units, **{table.names[table.index(name)]: text for name, text in options.units.items()}}
    valid = {table.names[table.index(name)]: bounds for name, bounds in options.valid.items()}

    def describe(name: str) -> Column:
        values = table.column(name)
        if not np.isfinite(values).any():
            raise UserError(table.source, f'column "{name}" holds no valid number', "Leave it out, or check --valid")
        if (largest := np.nanmax(np.abs(values))) > LARGEST:
            cure = f"If that means no reading, give the range of real ones: --valid {name}=LOW:HIGH"
            raise UserError(table.source, f'column "{name}" holds a number as large as {largest:.3g}', cure)
        low, high = (float(find(without_outliers(values))) for find in (np.nanmin, np.nanmax))
        return Column(name=name, units=units.get(name), low=low, high=high, valid=valid.get(name))

    return Manifest(
        method=options.method,
        targets=[Target(**msgspec.structs.asdict(describe(name)), spread=[1] * max(steps, 1)) for name in targets],
        inputs=[describe(name) for name in inputs],
        steps=steps,
        step_s=step_s,
        per_row=options.per_row,
        window=window,
        trained_until=float(table.times[-1]) if table.timed else None,
        options=msgspec.to_builtins(options),
    )


def _timing(table: Table, options: TrainingOptions) -> tuple[int, float]:
    period_s, horizon_s = table.period_s, options.horizon_s
    if not table.timed and (horizon_s or options.step_s):
        raise UserError(table.source, "it has no times, so a duration means nothing", "Give --period")
    if options.step_s and options.per_row:
        raise UserError("--step", "a per-row model steps with each row", "Leave out --step or --per-row")
    if options.step_s and options.step_s < 0.95 * period_s:
        raise UserError("--step", f"rows come only every {format_duration(period_s)}", "Give that or longer")
    if options.label_every and (options.steps or horizon_s):
        raise UserError("--label-every", "it is for estimators", "Leave it out, or leave out --steps and --horizon")
    if period_s > LONGEST_PERIOD_S:
        cause = f"its rows come every {format_duration(period_s)}, and a model needs at least one a day"
        raise UserError(table.source, cause, "Export more often, or check the times with `edge-agent inspect`")
    step_s = options.step_s or period_s
    if horizon_s and not options.step_s and not options.per_row:
        rows = round(horizon_s / period_s)
        least = max(math.ceil(rows / USUAL_STEPS), 1)
        step_s *= next((count for count in range(least, 2 * least) if rows % count == 0), least)
    steps = max(round(horizon_s / step_s), 1) if horizon_s else options.steps or 0
    if steps > MOST_STEPS:
        cause = f"{steps} steps are more than the {MOST_STEPS} that a forecast can have"
        raise UserError("--steps", cause, "Use --horizon without --step, which chooses a longer step")
    return steps, step_s
