"""Joins a model's names to a plant's signals, and refuses a join that would give wrong answers."""

from dataclasses import dataclass

from edge_agent.config.sections.models import Model
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.manifest import Column, Manifest
from edge_agent.core.text.durations import format_duration
from edge_agent.core.text.units import same_units

POLL_TOLERANCE = 1.05  # a logger's period is measured, and seldom round


@dataclass(frozen=True)
class Stream:
    """One `[[model]]` table, resolved."""

    name: str
    signals: list[str]  # one for each of the manifest's columns
    outputs: list[str]  # for each target, the signal that is forecast or the estimate's name
    lab_signals: dict[int, str]  # an estimator's target -> the signal that carries its lab values
    lab_topics: frozenset[int] = frozenset()  # the targets whose signal arrives by MQTT


def resolve(model: Model, manifest: Manifest, config: Config) -> Stream:
    place = f'{config.file}: model "{model.name}"'
    names = {column.name.casefold(): column.name for column in (*manifest.targets, *manifest.inputs)}
    given = {}
    for key, signal in model.signals.items():
        if key not in names.values() and key.casefold() not in names:
            raise UserError(f"{place}, signals", f'the model has no "{key}"', suggest(key, names.values()))
        given[key if key in names.values() else names[key.casefold()]] = signal
    signals = [given.get(column.name) or _namesake(column.name, config, place) for column in manifest.columns]
    lab_signals = {
        index: given[target.name]
        for index, target in enumerate(manifest.targets)
        if not manifest.steps and target.name in given
    }
    for column, signal in zip(manifest.columns, signals, strict=True):
        _check_units(column, signal, config, place)
        _check_poll(manifest, signal, config, place)
    for index, signal in lab_signals.items():
        _check_units(manifest.targets[index], signal, config, place)
    if manifest.per_row and not model.trigger:
        cure = 'Name the shot or coil counter, as in trigger = "press.shots"'
        raise UserError(place, "it was trained with --per-row, so something must step it", cure)
    if model.trigger and not manifest.per_row:
        cause = f"the model steps every {format_duration(manifest.step_s)}, not by a counter"
        raise UserError(f"{place}, trigger", cause, "Remove trigger, or train with --per-row")
    if manifest.steps:
        return Stream(model.name, signals, signals[: len(manifest.targets)], {})
    estimates = [f"{model.name}.{target.name}" for target in manifest.targets]
    lab_topics = frozenset(index for index, signal in lab_signals.items() if not poll_of(signal, config))
    return Stream(model.name, signals, estimates, lab_signals, lab_topics)


def poll_of(signal: str, config: Config) -> float:
    """Zero for a signal that arrives by MQTT, whenever it likes."""
    device = config.device_of(signal)
    return 0.0 if device.bus is None else device.poll


def _namesake(name: str, config: Config, place: str) -> str:
    """A column that `signals` leaves out is the one signal of that name, in full or without its device."""
    found = [
        signal
        for signal in config.signals
        if name.casefold() in (signal.casefold(), signal.partition(".")[2].casefold())
    ]
    if len(found) == 1:
        return found[0]
    cause = f'the model\'s "{name}" could be {" or ".join(found[:4])}' if found else f'nothing feeds its "{name}"'
    raise UserError(f"{place}, signals", cause, f'Add "{name}" = "{found[0] if found else "device.signal"}"')


def _check_units(column: Column, signal: str, config: Config, place: str) -> None:
    units = config.signals[signal].units
    if units and column.units and not same_units(units, column.units):
        cause = f"the model was trained on {column.units}, but {signal} is in {units}"
        raise UserError(f"{place}, signals, {column.name}", cause, f"Scale the signal to {column.units}, or retrain")


def _check_poll(manifest: Manifest, signal: str, config: Config, place: str) -> None:
    if (poll := poll_of(signal, config)) > manifest.step_s * POLL_TOLERANCE:
        step = format_duration(manifest.step_s)
        cause = f"{signal} is polled every {format_duration(poll)}, but the model steps every {step}"
        cure = f'Poll device "{config.device_of(signal).name}" every {step} or faster'
        raise UserError(place, cause, cure if manifest.per_row else f"{cure}, or train with --step {poll:g}s")
