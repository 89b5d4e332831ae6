"""Names that must be unique, and names that must exist."""

from collections import Counter
from collections.abc import Iterable, Iterator

from edge_agent.config.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest

MOST_SIGNALS = 20_000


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
    for place, name in _signal_references(config):
        if name not in config.signals:
            same = [known for known in config.signals if known.partition(".")[2] == name]
            cure = f'Write it in full, as "{same[0]}"' if same else suggest(name, config.signals)
            raise UserError(f"{config.file}: {place}", f'there is no signal "{name}"', cure)


def _unique(config: Config, what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(f'{config.file}: {what} "{name}"', f"the name is used {count} times", "Rename one")


def _signal_references(config: Config) -> Iterator[tuple[str, str]]:
    for device in config.device:
        for signal in device.signal:
            place = f'device "{device.name}", signal "{signal.name}"'
            if signal.rise and signal.rise.over == f"{device.name}.{signal.name}":
                cause = "a signal never rises over itself"
                raise UserError(f"{config.file}: {place}, rise, over", cause, "Name another, such as ambient")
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
