"""`[[notify]]`: tells people of alarms. It needs neither the broker nor the disk."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial

import msgspec
import structlog

from edge_agent.config.sections.notify import Notify
from edge_agent.core.alarm_kinds import GATEWAY, NOTIFY
from edge_agent.core.errors import UserError, suggest
from edge_agent.core.events import Alarm, Condition, Event
from edge_agent.core.system.threads import Worker
from edge_agent.core.text.durations import format_duration
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.notify.routes import PendingAlarm, Recipient, Route, RouteState
from edge_agent.outputs.notify.sending import Job, SendResult, read_addresses, send
from edge_agent.outputs.notify.wording import compose
from edge_agent.outputs.output import Output, OutputContext
from edge_agent.outputs.state_files import read_state_file, save_state_file

TICK_S = 0.25
REREAD_S = 5
DISK_S = 2
STOP_S = 2.5
APPRISE_CURE = "Write it as the Apprise manual shows for that service, with any @ : / in a password percent-encoded"

log = structlog.get_logger()


class _SavedRoutes(msgspec.Struct):
    version: int = 1
    routes: dict[str, RouteState] = {}


class NotifyOutput(Output):
    def __init__(self, live: LiveState) -> None:
        self._live, self._file = live, live.config.gateway.state_dir / "notify.json"
        groups: dict[str, list[Notify]] = defaultdict(list)
        for table in live.config.notify:
            groups[f"{table.url_file} {table.after or 0:g}"].append(table)
        self._routes = {key: Route(tables) for key, tables in groups.items()}
        self._unreadable: dict[Route, str] = {}
        self._sending: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()

    def describe(self) -> list[str]:
        for table in self._live.config.notify:
            self._check_choice(table)
        self._check_urls()
        return [
            f"Notifications: to the URLs in {route.file}, "
            + (f"after {format_duration(route.after)} unacknowledged" if route.after else "at once")
            for route in self._routes.values()
        ]

    async def start(self, context: OutputContext) -> None:
        self._take_up(context.kept.get("notify", _SavedRoutes()))
        self._context, self._recalling = context, asyncio.create_task(self._recall())
        await asyncio.wait([self._recalling], timeout=DISK_S)  # a repeated message is better than none
        for own in self._live.alarms.values():
            for alarm in own.values():
                self.handle(alarm)
        self._tasks = [asyncio.create_task(work()) for work in (self._follow_files, self._dispatch, self._keep_saved)]

    def handle(self, event: Event) -> None:
        if isinstance(event, Alarm):
            for route in self._routes.values():
                route.note(event, self._live.clock(), datetime.now(UTC))
            self._changed.set()

    async def stop(self) -> None:
        """A message on its way gets a moment to arrive, or the next start would send it again."""
        await _cancel(self._tasks)
        if self._sending:
            await _cancel((await asyncio.wait(self._sending, timeout=STOP_S))[1])
        self._context.kept["notify"] = self._saved()
        if self._recalling.done() and self._changed.is_set():  # else a disk that was just mounted would lose its own
            await save_state_file(self._file, self._saved())
        self._recalling.cancel()

    def _check_choice(self, table: Notify) -> None:
        place, sources = f"{self._live.config.file}: [[notify]] of {table.url_file.name}", self._live.catalog.alarms
        for pattern in table.signals:
            if not any(fnmatchcase(source, pattern) for source in sources):
                raise UserError(place, f'no signal matches "{pattern}"', suggest(pattern, sources))
        possible = ((source, kind) for source, kinds in sources.items() for kind in kinds)
        if not any(kind in table.kinds and table.chooses(source, kind) for source, kind in possible):
            raise UserError(place, "none of its signals can raise one of its kinds", "Add a limit, or widen the choice")

    def _check_urls(self) -> None:
        """Nothing is sent."""
        addresses = [address for route in self._routes.values() for address in read_addresses(route.file)]
        outcomes: dict[int, SendResult] = {}
        asyncio.run(send([Job(address.url, None) for address in addresses], outcomes.__setitem__))
        for number, address in enumerate(addresses):
            if problem := outcomes[number].problem:
                raise UserError(address.place, problem, APPRISE_CURE)

    async def _recall(self) -> None:
        self._take_up(await read_state_file(self._file, _SavedRoutes))

    def _take_up(self, saved: _SavedRoutes) -> None:
        for key, state in saved.routes.items():
            if key in self._routes:
                self._routes[key].recall(state)

    async def _follow_files(self) -> None:
        """So a corrected URL takes effect, and gets what is waiting, with no reload."""
        with contextlib.closing(Worker("notify-files")) as worker:
            while True:
                for route in self._routes.values():
                    try:
                        route.readdress(await worker.run(partial(read_addresses, route.file)))
                        self._unreadable.pop(route, None)
                    except UserError as error:
                        self._unreadable[route] = str(error)
                self._report()
                await asyncio.sleep(REREAD_S)

    async def _dispatch(self) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            at = self._live.clock()
            if sends := [(route, *due) for route in self._routes.values() for due in route.due(at)]:
                self._changed.set()
                self._sending.add(task := asyncio.create_task(self._send(sends)))
                task.add_done_callback(self._sending.discard)

    async def _send(self, sends: list[tuple[Route, Recipient, list[PendingAlarm]]]) -> None:
        def settle(number: int, outcome: SendResult) -> None:
            _, recipient, notices = sends[number]
            if outcome.problem and not recipient.failures:
                log.warning("a notification failed, and waits", to=recipient.address.place, reason=outcome.problem)
            elif notices and not outcome.problem:
                log.info("notified", to=recipient.address.place, service=outcome.service, alarms=len(notices))
                self._changed.set()
            recipient.settle(notices, outcome, self._live.clock())
            self._report()

        jobs = [
            Job(recipient.address.url, compose(self._live, [one.alarm for one in notices], route.after))
            for route, recipient, notices in sends
        ]
        await send(jobs, settle)

    def _report(self) -> None:
        """An alarm from before a restart stands until what was waiting has gone."""
        recipients = [one for route in self._routes.values() for one in route.recipients]
        problems = [*self._unreadable.values()]
        problems += [f"{one.address.place}: {one.problem}" for one in recipients if one.failing]
        if problems:
            message = "Notifications cannot be sent. " + "; ".join(dict.fromkeys(problems))
            self._context.report(Condition(GATEWAY, NOTIFY, True, message))
        elif all(one.checked and not one.failures for one in recipients):
            self._context.report(Condition(GATEWAY, NOTIFY, False, "Notifications are sent again"))

    async def _keep_saved(self) -> None:
        await asyncio.wait([self._recalling])
        written = b""
        while True:
            await self._changed.wait()
            self._changed.clear()
            if (content := msgspec.json.encode(self._saved())) != written:
                await save_state_file(self._file, msgspec.Raw(written := content))
            await asyncio.sleep(TICK_S)

    def _saved(self) -> _SavedRoutes:
        return _SavedRoutes(routes={key: route.state for key, route in self._routes.items()})


async def _cancel(tasks: Collection[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
