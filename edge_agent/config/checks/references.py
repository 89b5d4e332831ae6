"""Names that must be unique, and names that must exist."""

from collections import Counter
from collections.abc import Iterable, Iterator
from graphlib import CycleError

from edge_agent.config.sections.limits import Limits, When
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest

MOST_SIGNALS = 20_000
_OVER_ITSELF = "a signal never rises over itself", "Name another, such as ambient"


def check_references(config: Config) -> None:
    if not config.device:
        raise UserError(config.file, "there is nothing to read", "Add a [[device]] with a [[device.signal]]")
    if len(config.signals) > MOST_SIGNALS:
        raise UserError(config.file, f"there are over {MOST_SIGNALS} signals", "Spread them over several gateways")
    _unique(config, "bus", (bus.name for bus in config.bus))
    _unique(config, "device", (device.name for device in config.device))
    buses = [bus.name for bus in config.bus]
    if "gateway" in buses:
        raise UserError(f'{config.file}: bus "gateway"', "that name is kept for the gateway's alarms", "Rename it")
    for device in config.device:
        place = f'{config.file}: device "{device.name}"'
        if not device.signal:
            raise UserError(place, "it has no signals", "Add a [[device.signal]] below it, or a profile")
        if device.bus is not None and device.bus not in buses:
            raise UserError(f"{place}, bus", f'there is no bus "{device.bus}"', suggest(device.bus, buses))
        _unique(config, f'device "{device.name}", signal', (signal.name for signal in device.signal))
    _check_recipes(config)
    for name, signal in config.signals.items():
        if name in signal.drivers:
            raise UserError(f'{config.file}: signal "{name}", drivers', "it names the signal itself", "Remove it")
        if signal.drivers and name not in config.limited:
            cause = "drivers serve the forecast of a limit, and there is none"
            raise UserError(f'{config.file}: signal "{name}"', cause, "Add high, or remove drivers")
    for place, name in (*_signal_references(config), *_formula_references(config)):
        if name not in config.signals:
            same = [known for known in config.signals if known.partition(".")[2] == name]
            cure = f'Write it in full, as "{same[0]}"' if same else suggest(name, config.signals)
            raise UserError(f"{config.file}: {place}", f'there is no signal "{name}"', cure)


def _check_recipes(config: Config) -> None:
    _unique(config, "recipe", (recipe.name for recipe in config.recipe))
    first: dict[tuple[When, str], str] = {}
    for recipe in config.recipe:
        place = f'{config.file}: recipe "{recipe.name}"'
        for name, changes in recipe.limits.items():
            if name not in config.own_limits:
                cure = suggest(name, config.own_limits)
                if any(model.name == name.partition(".")[0] for model in config.model):
                    cure = "If it is an estimate, name it in the limits of its [[model]] too"
                raise UserError(f"{place}, limits", f'there is no signal "{name}"', cure)
            try:
                changes.over(config.own_limits[name])
            except ValueError as error:
                cause = f"with the signal's own limits, {str(error).rpartition('. ')[0]}"
                raise UserError(f'{place}, limits "{name}"', cause, "Correct it in the recipe") from None
            if changes.rise and changes.rise.over == name:
                raise UserError(f"{place}, rise, over", *_OVER_ITSELF)
            if (other := first.setdefault((recipe.when, name), recipe.name)) != recipe.name:
                raise UserError(f"{place}, when", f'"{other}" has the same, and always comes first', "Correct one")


def _formula_references(config: Config) -> Iterator[tuple[str, str]]:
    try:
        formulas = config.formulas
    except CycleError as error:
        cycle = error.args[1][::-1]
        place, cause = f'{config.file}: signal "{cycle[0]}", formula', f"it rests on itself: {' needs '.join(cycle)}"
        raise UserError(place, cause, "Calculate one of these from other signals") from None
    return ((f'signal "{name}", formula', each) for name, formula in formulas.items() for each in formula.inputs)


def _unique(config: Config, what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(f'{config.file}: {what} "{name}"', f"the name is used {count} times", "Rename one")


def _signal_references(config: Config) -> Iterator[tuple[str, str]]:
    for recipe in config.recipe:
        yield f'recipe "{recipe.name}", when, signal', recipe.when.signal
        rises = (changes.rise for changes in recipe.limits.values() if changes.rise)
        yield from ((f'recipe "{recipe.name}", rise, over', rise.over) for rise in rises)
    for device in config.device:
        if device.off_when:
            yield f'device "{device.name}", off_when, signal', device.off_when.signal
        for signal in device.signal:
            place = f'device "{device.name}", signal "{signal.name}"'
            if signal.rise and signal.rise.over == f"{device.name}.{signal.name}":
                raise UserError(f"{config.file}: {place}, rise, over", *_OVER_ITSELF)
            yield from _limit_references(place, signal)
            yield from ((f"{place}, drivers", name) for name in signal.drivers)
            if signal.sampled_at:
                yield f"{place}, sampled_at", f"{device.name}.{signal.sampled_at}"
    for model in config.model:
        place = f'model "{model.name}"'
        yield from ((f"{place}, signals, {key}", name) for key, name in model.signals.items())
        if model.trigger:
            yield f"{place}, trigger", model.trigger
        for target, limits in model.limits.items():
            yield from _limit_references(f"{place}, limits, {target}", limits)


def _limit_references(place: str, limits: Limits) -> Iterator[tuple[str, str]]:
    if limits.rise:
        yield f"{place}, rise, over", limits.rise.over
    if limits.suppress_when:
        yield f"{place}, suppress_when, signal", limits.suppress_when.signal
    if limits.off_when:
        yield f"{place}, off_when, signal", limits.off_when.signal
