"""The sources of a config: built, started, carried over a reload, and restarted if they fail."""

import asyncio
import contextlib
import pkgutil
from typing import Any, NamedTuple

import structlog

from edge_agent.config.protocols import protocol_of
from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.sections.device import Device
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import BUS
from edge_agent.core.errors import UnusableSecret, UserError
from edge_agent.core.events import Condition
from edge_agent.core.health import BusHealth
from edge_agent.sources.source import Source, SourceContext

RETRY_S = 5

log = structlog.get_logger()


class _Spec(NamedTuple):
    source: str
    config: Config
    bus: BaseBus | None
    devices: tuple[Device, ...]

    def build(self) -> Source[Any]:
        return pkgutil.resolve_name(self.source)(self.config, self.bus, self.devices)


_Key = tuple[str, str | None]  # the source's class and its bus


def _specs(config: Config) -> dict[_Key, _Spec]:
    buses, groups = {bus.name: bus for bus in config.bus}, dict[_Key, list[Device]]()
    for device in config.device:
        if source := protocol_of(device, buses).source:
            groups.setdefault((source, device.bus), []).append(device)
    return {key: _Spec(key[0], config, buses.get(key[1] or ""), tuple(devices)) for key, devices in groups.items()}


def check_sources(config: Config) -> None:
    """Raises `UserError` for a mistake in the config. A secret may yet turn up, and is no reason not to watch."""
    for spec in _specs(config).values():
        with contextlib.suppress(UnusableSecret):
            spec.build()


def describe_sources(config: Config) -> list[str]:
    return [line for spec in _specs(config).values() for line in spec.build().describe()]


class Sources:
    def __init__(self, context: SourceContext) -> None:
        self._context = context
        self._specs: dict[_Key, _Spec] = {}
        self._running: dict[_Key, Source[Any]] = {}
        self._retry_at = 0.0

    async def retire(self, config: Config) -> None:
        """The first half of a reload: stop those that cannot go on, while the old pipeline still takes readings."""
        specs = _specs(config)
        for key, source in list(self._running.items()):
            if key not in specs or not source.accepts(config, specs[key].bus, specs[key].devices):
                await self._running.pop(key).stop()

    def configure(self, config: Config) -> None:
        self._specs = _specs(config)
        for bus in config.bus:
            if not config.devices_on(bus):
                self._context.report(Condition(bus.name, BUS, False, "the bus has no devices"))
        for key, spec in self._specs.items():
            if key in self._running:
                self._running[key].reconfigure(config, spec.devices)
            else:
                self._start(key)

    async def supervise(self, at: float) -> bool:
        """False if one had stalled."""
        stalled = [key for key, source in self._running.items() if source.stalled(at)]
        for key in stalled:
            log.error("polling has stalled; restarting it", bus=key[1])
            await self._running.pop(key).stop()
        if stalled or at >= self._retry_at:
            self._retry_at = at + RETRY_S
            for key in self._specs.keys() - self._running.keys():
                self._start(key)
        return not stalled

    async def stop(self) -> None:
        await asyncio.gather(*(source.stop() for source in self._running.values()), return_exceptions=True)

    def health(self) -> dict[str, BusHealth]:
        return {bus: health for (_, bus), source in self._running.items() if bus and (health := source.health())}

    def _start(self, key: _Key) -> None:
        """One that cannot start leaves the others running."""
        try:
            source = self._specs[key].build()
            source.start(self._context)
            self._running[key] = source
        except Exception as error:
            if not isinstance(error, UserError):
                log.exception("a source cannot start", source=key[0], bus=key[1])
            if bus := key[1]:
                self._context.report(Condition(bus, BUS, True, str(error)))
