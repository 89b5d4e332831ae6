"""Hands events to the configured outputs, and keeps their failures away from the pipeline and from each other."""

import asyncio
import contextlib
import importlib.util
import pkgutil
import time
from typing import NamedTuple

import structlog

from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import GATEWAY, OUTPUT
from edge_agent.core.errors import UnusableSecret, UserError
from edge_agent.core.events import Condition, Event, SignalState
from edge_agent.core.signal_catalog import SignalCatalog
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.output import Output, OutputContext

RETRY_S = 2
STOP_S = 4
REPEAT_LOG_S = 600

log = structlog.get_logger()


class OutputKind(NamedTuple):
    output: str  # "module:class", imported only once it is configured
    library: str | None = None  # of the extra that is named like the table


# By the table of the config that turns each on.
OUTPUTS = {
    "mqtt": OutputKind("edge_agent.outputs.mqtt.output:MqttOutput"),
    "web": OutputKind("edge_agent.outputs.web.output:WebOutput", "aiohttp"),
    "home_assistant": OutputKind("edge_agent.outputs.home_assistant.output:HomeAssistantOutput"),
    "sparkplug": OutputKind("edge_agent.outputs.sparkplug.output:SparkplugOutput", "google.protobuf"),
    "modbus_server": OutputKind("edge_agent.outputs.modbus_server.output:ModbusServerOutput"),
    "notify": OutputKind("edge_agent.outputs.notify.output:NotifyOutput", "apprise"),
}


def build_outputs(config: Config, catalog: SignalCatalog) -> list[Output]:
    """Raises `UserError` for anything that would keep an output from being built."""
    live = LiveState(config, catalog)
    return [_build(table, live) for table in _configured(config)]


def check_outputs(config: Config, catalog: SignalCatalog) -> None:
    """Raises `UserError` for a mistake in the config. A secret may yet turn up, and is no reason not to watch."""
    live = LiveState(config, catalog)
    for table in _configured(config):
        with contextlib.suppress(UnusableSecret):
            _build(table, live)


def describe(config: Config, catalog: SignalCatalog) -> list[str]:
    return [line for output in build_outputs(config, catalog) for line in output.describe()]


def _configured(config: Config) -> list[str]:
    return [table for table in OUTPUTS if getattr(config, table)]


def _build(table: str, live: LiveState) -> Output:
    output, library = OUTPUTS[table]
    if library and not _installed(library):
        cure = f'Install the [{table}] extra: in the checkout, pip install ".[{table}]"'
        raise UserError(f"{live.config.file}: [{table}]", f"{library} is not installed", cure)
    return pkgutil.resolve_name(output)(live)


def _installed(library: str) -> bool:
    """It is not imported, as an output may run it in another process."""
    try:
        return importlib.util.find_spec(library) is not None
    except ImportError:  # its parent is missing too
        return False


class OutputHub:
    """Nothing here raises."""

    def __init__(self, config: Config, catalog: SignalCatalog, context: OutputContext) -> None:
        self._live, self._context = LiveState(config, catalog), context
        self._running: dict[str, Output] = {}
        self._starting: list[asyncio.Task[None]] = []
        self._problems: dict[str, str] = {}
        self._states: dict[str, SignalState] = {}  # told only when they change, so a late starter needs them again
        self._logged_at: dict[tuple[str, str], float] = {}
        for alarm in context.store.standing_alarms():
            self._live.update(alarm)

    async def start(self) -> None:
        """It waits for none: an output that cannot start, say for a port in use, keeps trying in the background."""
        self._starting = [asyncio.create_task(self._start(table)) for table in _configured(self._live.config)]
        await asyncio.sleep(0)

    async def _start(self, table: str) -> None:
        while table not in self._running:
            try:
                output = _build(table, self._live)
                await output.start(self._context)
                self._running[table] = output
                for state in self._states.values():
                    output.handle(state)
            except Exception as error:
                self._failed(table, "cannot start, and keeps trying", error)
                if table not in self._problems:
                    self._problems[table] = f"Running without [{table}]: {error}"
                    self._report()
                await asyncio.sleep(RETRY_S)
        self._problems.pop(table, None)
        self._report()

    def _report(self) -> None:
        if self._problems:
            self._context.report(Condition(GATEWAY, OUTPUT, True, " ".join(self._problems.values())))
        elif len(self._running) == len(self._starting):
            self._context.report(Condition(GATEWAY, OUTPUT, False, "Every output is running"))

    def handle(self, event: Event) -> None:
        if isinstance(event, SignalState):
            self._states[event.signal] = event
        self._live.update(event)
        for table, output in self._running.items():
            try:
                output.handle(event)
            except Exception as error:
                self._failed(table, "skipped an event", error)

    def beat(self) -> None:
        self._live.beat()
        for table, output in self._running.items():
            try:
                output.beat()
            except Exception as error:
                self._failed(table, "skipped an update", error)

    async def stop(self) -> None:
        """The last first, and each gets events until its turn, so that MQTT's pause is the shortest."""
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        for table in [table for table in reversed(OUTPUTS) if table in self._running]:
            try:
                async with asyncio.timeout(STOP_S):
                    await self._running.pop(table).stop()
            except Exception as error:
                self._failed(table, "did not stop cleanly", error)

    def _failed(self, table: str, what: str, error: Exception) -> None:
        at = time.monotonic()
        if at - self._logged_at.get((table, what), -REPEAT_LOG_S) >= REPEAT_LOG_S:
            self._logged_at[table, what] = at
            unforeseen = not isinstance(error, OSError | UserError)
            log.error(f"an output {what}", output=table, problem=str(error), exc_info=unforeseen)
