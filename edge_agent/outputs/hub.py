"""Hands events to the configured outputs, and keeps their failures away from the pipeline."""

import asyncio
import importlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import structlog

from edge_agent.config.settings import Config
from edge_agent.core.catalog import Catalog
from edge_agent.core.errors import UserError
from edge_agent.core.events import Event
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.output import Output

if TYPE_CHECKING:
    from edge_agent.mqtt.uplink import Uplink
    from edge_agent.store.store import Store

RETRY_S = 2
STOP_S = 4
REPEAT_LOG_S = 600

# Config table -> the class in `outputs/<table>/output.py`, and the library of the extra that is named like the table.
_KINDS = {
    "web": ("Page", "aiohttp"),
    "home_assistant": ("HomeAssistant", None),
    "sparkplug": ("EdgeNode", "google.protobuf"),
    "modbus_server": ("RegisterMap", None),
}

log = structlog.get_logger()


def describe(config: Config, catalog: Catalog) -> list[str]:
    """What `check` prints. Raises `UserError` for anything that would keep an output from being built."""
    return [line for _, output in _build(LiveState(config, catalog)) for line in output.describe()]


def _build(live: LiveState) -> Iterator[tuple[str, Output]]:
    for table, (name, library) in _KINDS.items():
        if getattr(live.config, table) is None:
            continue
        try:
            if library:
                importlib.import_module(library)
        except ImportError:
            cure = f'Install the [{table}] extra: in the checkout, pip install ".[{table}]"'
            raise UserError(f"{live.config.file}: [{table}]", f"{library} is not installed", cure) from None
        yield table, getattr(importlib.import_module(f"edge_agent.outputs.{table}.output"), name)(live)


class Outputs:
    """Building one opens nothing, and raises `UserError` as `describe` does. After that, nothing here raises."""

    def __init__(self, config: Config, catalog: Catalog, uplink: "Uplink", store: "Store") -> None:
        self._live, self._uplink, self._store = LiveState(config, catalog), uplink, store
        self._outputs = dict(_build(self._live))
        self._running: dict[str, Output] = {}
        self._starting: list[asyncio.Task[None]] = []
        self._logged_at: dict[tuple[str, str], float] = {}

    def __bool__(self) -> bool:
        return bool(self._outputs)

    async def start(self) -> None:
        """Returns at once: an output that cannot start, say for a port in use, keeps trying in the background."""
        self._starting = [asyncio.create_task(self._start(table, output)) for table, output in self._outputs.items()]

    async def _start(self, table: str, output: Output) -> None:
        while table not in self._running:
            try:
                await output.start(self._uplink, self._store)
                self._running[table] = output
            except Exception as error:
                self._failed(table, "cannot start, and keeps trying", error)
                await asyncio.sleep(RETRY_S)

    def handle(self, event: Event) -> None:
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
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        running, self._running = self._running, {}
        for table, output in running.items():
            try:
                await asyncio.wait_for(output.stop(), STOP_S)
            except Exception as error:
                self._failed(table, "did not stop cleanly", error)

    def _failed(self, table: str, what: str, error: Exception) -> None:
        at = time.monotonic()
        if at - self._logged_at.get((table, what), -REPEAT_LOG_S) >= REPEAT_LOG_S:
            self._logged_at[table, what] = at
            unforeseen = not isinstance(error, OSError | UserError)
            log.error(f"an output {what}", output=table, problem=str(error), exc_info=unforeseen)
