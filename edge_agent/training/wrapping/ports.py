"""Matches a foreign network's inputs and outputs to the user's columns, by its shapes and by running it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.errors import UserError, suggest
from edge_agent.core.manifest import LONGEST_WINDOW
from edge_agent.training.wrapping.foreign import TYPES, ForeignNetwork
from edge_agent.training.wrapping.layout import BATCH, TensorLayout, layouts, show

MOST_AXES = 5


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What the user says of the network."""

    reads: tuple[str, ...]  # columns, in the network's order
    window: int | None = None
    layout: str | None = None
    output: str | None = None
    output_layout: str | None = None
    scale: dict[str, tuple[float, float]] = field(default_factory=dict)  # it works in (value - first) / second
    change: bool = False  # it forecasts the change from now


@dataclass(frozen=True)
class TensorPort:
    name: str
    dtype: Any
    layout: TensorLayout
    reads: tuple[int, ...] = ()  # of an input: places in `Usage.reads`


def match_inputs(foreign: ForeignNetwork, usage: Usage) -> list[TensorPort]:
    """Either one input takes all the columns, or each input is named after one, as a ColumnTransformer's are."""
    if len(foreign.inputs) == 1:
        return [_input(foreign, foreign.inputs[0], usage, tuple(range(len(usage.reads))))]
    places = {name.casefold(): place for place, name in enumerate(usage.reads)}
    if sorted(port.name.casefold() for port in foreign.inputs) != sorted(places):
        listed = ", ".join(f'"{port.name}" {show(port.shape)}' for port in foreign.inputs) or "none"
        cure = (
            "Export it with one input (a recurrent layer then starts from zeros), or name each input after its column"
        )
        raise UserError(foreign.file, f"its inputs ({listed}) are not the columns of --inputs", cure)
    ports = [_input(foreign, port, usage, (places[port.name.casefold()],)) for port in foreign.inputs]
    if len({port.layout.length for port in ports}) > 1:
        raise UserError(foreign.file, "its inputs have windows of different lengths", "Export it with one length")
    return ports


def match_output(
    foreign: ForeignNetwork, usage: Usage, inputs: list[TensorPort], targets: int, steps: int
) -> TensorPort:
    feeds = _noise(inputs, 0)
    answers = foreign.run(feeds)
    port = _choose_output(foreign, usage, answers, targets, steps)
    answer = answers[port.name]
    if not np.array_equal(answer, foreign.run(feeds)[port.name], equal_nan=True):
        raise UserError(foreign.file, "it answers the same input differently each time", "Export it after model.eval()")
    _check_batch(foreign, usage, inputs, port.name, answer)
    found = layouts(answer.shape, "steps", steps, "targets", targets, usage.output_layout)
    what = f'its output "{port.name}" has shape {show(answer.shape)}'
    if not found:
        cause = f"{what}, which does not hold {targets} targets by {steps} steps"
        raise UserError(foreign.file, cause, "Correct --target, --steps or --output-layout")
    return TensorPort(port.name, TYPES[port.type], _only(foreign, found, what, "--output-layout"))


def _input(foreign: ForeignNetwork, port: Any, usage: Usage, reads: tuple[int, ...]) -> TensorPort:
    if port.type not in TYPES:
        cause = f'its input "{port.name}" is {port.type}, and signals are real numbers'
        raise UserError(foreign.file, cause, "Export it with a float32 example input")
    what = f'its input "{port.name}" has shape {show(port.shape)}'
    if not 0 < len(port.shape) <= MOST_AXES:
        raise UserError(foreign.file, what, "Export it with an input of shape [batch, time, inputs] or [batch, inputs]")
    if not (found := layouts(port.shape, "time", usage.window, "inputs", len(reads), usage.layout)):
        cause = f"{what}, which does not fit {len(reads)} column{'s' * (len(reads) > 1)}"
        cause += f" over {usage.window} steps" * bool(usage.window) + f" as {usage.layout}" * bool(usage.layout)
        raise UserError(foreign.file, cause, _shape_cure(port.shape, usage, len(reads)))
    if not all(one.length for one in found):
        raise UserError(foreign.file, f"{what}, so it does not say how much past it reads", "Give --window")
    layout = _only(foreign, found, what, "--layout")
    if layout.length > LONGEST_WINDOW:
        cause = f"it reads {layout.length} steps, and a model may read {LONGEST_WINDOW}"
        raise UserError(foreign.file, cause, "Train it on longer steps")
    return TensorPort(port.name, TYPES[port.type], layout, reads)


def _shape_cure(dims: list[Any], usage: Usage, count: int) -> str:
    if usage.layout and (others := layouts(dims, "time", usage.window, "inputs", count, None)):
        return "Give " + " or ".join(f"--layout '{one}'" for one in others)
    if (
        len(dims) > 1
        and isinstance(dims[0], int)
        and layouts([1, *dims[1:]], "time", usage.window, "inputs", count, None)
    ):
        return f"If {dims[0]} is the batch, export it with an example of batch 1"
    cure = "Name in --inputs every column that it reads, in its order, the target too if it reads that"
    size = math.prod(dim for dim in dims if isinstance(dim, int))
    if not usage.window and size > count and size % count == 0:
        return f"{cure}; or, if it reads {size // count} steps of each, give --window {size // count}"
    return cure + ", and check --window" * bool(usage.window)


def _only(foreign: ForeignNetwork, found: list[TensorLayout], what: str, option: str) -> TensorLayout:
    if len(found) > 1:
        cure = "Give " + " or ".join(f"{option} '{one}'" for one in found)
        raise UserError(foreign.file, f"{what}, which can be read in {len(found)} ways", cure)
    return found[0]


def _choose_output(foreign: ForeignNetwork, usage: Usage, answers: dict[str, Any], targets: int, steps: int) -> Any:
    if usage.output and usage.output not in answers:
        raise UserError("--output", f'the network has no output "{usage.output}"', suggest(usage.output, answers))
    ports = [port for port in foreign.outputs if usage.output in (None, port.name)]
    if not usage.output and any(port.type not in TYPES for port in ports):
        listed = ", ".join(f'"{port.name}" is {port.type}' for port in ports if port.type not in TYPES)
        cure = "Export a regressor, or name an output of real numbers with --output"
        raise UserError(foreign.file, f"it looks like a classifier: {listed}", cure)
    ports = [port for port in ports if port.type in TYPES]
    fitting = [port for port in ports if answers[port.name].size == targets * steps]
    if len(fitting) > 1:
        cure = "Give " + " or ".join(f"--output {port.name}" for port in fitting)
        raise UserError(foreign.file, f"{len(fitting)} of its outputs have the right size", cure)
    if not fitting:
        listed = ", ".join(f'"{port.name}" {show(answers[port.name].shape)}' for port in ports) or "no real numbers"
        cause = f"it gives {listed}, where --target and --steps need {targets} x {steps} values"
        cure = "Correct those; or, if it answers for each step of its window, export it returning only the last"
        raise UserError(foreign.file, cause, cure)
    return fitting[0]


def _check_batch(
    foreign: ForeignNetwork, usage: Usage, inputs: list[TensorPort], output: str, alone: NDArray[Any]
) -> None:
    """An open axis that was taken for the batch may really be time. Then its rows affect one another."""
    first = inputs[0]
    axes = zip(first.layout.axes, foreign.inputs[0].shape, strict=True)
    open_axes = [axis for axis, (role, dim) in enumerate(axes) if role == BATCH and not isinstance(dim, int)]
    if usage.layout or len(inputs) > 1 or not open_axes:
        return
    pair = np.concatenate([_noise(inputs, seed)[first.name] for seed in (1, 0)], open_axes[0])
    try:
        both = foreign.run({first.name: pair})[output]
    except UserError:
        return  # it runs only one at a time, which is all that the daemon asks
    if both.size != 2 * alone.size or not np.isclose(both.reshape(-1, 1), alone.flat[0], 1e-3, 1e-4, True).any():
        cause = f'axis {open_axes[0]} of its input "{first.name}" looks like the batch, but its rows affect one another'
        raise UserError(foreign.file, cause, "If that axis is time, give --window and --layout")


def _noise(inputs: list[TensorPort], seed: int) -> dict[str, NDArray[Any]]:
    random = np.random.default_rng(seed)
    return {port.name: random.uniform(0.1, 1, port.layout.shape).astype(port.dtype) for port in inputs}
