"""`[web]`: the page, its data, its commands and `/metrics`."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from importlib import resources

import msgspec
import structlog
from aiohttp import web

from edge_agent.core.errors import UserError
from edge_agent.core.events import Event, Reading
from edge_agent.core.system.threads import Worker
from edge_agent.outputs.commands import answer
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.output import Output, OutputContext
from edge_agent.outputs.web.access import Access, is_from_the_page
from edge_agent.outputs.web.history import OVERVIEW_FROM_S, HistoryQueries
from edge_agent.outputs.web.metrics import CONTENT_TYPE, render_metrics
from edge_agent.outputs.web.server import PacedServer, Pending, read_body
from edge_agent.outputs.web.view import LiveView

VERBS = ("acknowledge", "shelve", "lab-value")
SHARED_S = 0.25  # requests this close together get the same snapshot
MOST_QUERIES, QUERY_S = 8, 30
OVERVIEW_EVERY_S = 3600
LATEST_TIME = 2**33  # in the year 2242
_PUBLIC = ("/theme.css", "/page.css", "/sign-in.js")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'"
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Server": "edge-agent",
    "X-Content-Type-Options": "nosniff",
}

log = structlog.get_logger()


class WebOutput(Output):
    def __init__(self, live: LiveState) -> None:
        assert live.config.web
        self._live, self._settings = live, live.config.web
        files = [*(resources.files(__package__) / "static").iterdir(), resources.files("edge_agent.core") / "theme.css"]
        self._files = {f"/{file.name}": file.read_bytes() for file in files}
        self._access = Access(self._settings, f"{live.config.file}: [web]", self._files.pop("/sign-in.html"))
        self._view, self._past = LiveView(live), HistoryQueries(live)
        # In a frame, another site could lay its own buttons over ours.
        policy = f"{_POLICY}; frame-ancestors 'self'" if self._settings.commands else _POLICY
        self._server = PacedServer(self._settings.listen, self._route, _HEADERS | {"Content-Security-Policy": policy})
        self._snapshots: dict[str, tuple[float, bytes]] = {}
        self._queries = 0

    def describe(self) -> list[str]:
        who = "with the token" if self._settings.token_file else "from this machine only"
        answers = "; alarms can be answered on it" if self._settings.commands else ""
        return [f"Live page at http://{self._settings.listen}/ and metrics at /metrics, {who}{answers}"]

    async def start(self, context: OutputContext) -> None:
        self._context = context
        await self._server.start()
        self._reader = Worker("page")
        self._keeping = asyncio.create_task(self._keep_up())
        log.info("serving the live page", url=f"http://{self._settings.listen}/")

    def handle(self, event: Event) -> None:
        if isinstance(event, Reading):
            self._view.trend.add(event)

    def beat(self) -> None:
        self._view.trend.beat(self._live.clock())

    async def stop(self) -> None:
        self._keeping.cancel()
        await self._server.stop()
        self._reader.close()

    async def _keep_up(self) -> None:
        view = self._view
        if view.history_s >= OVERVIEW_FROM_S:
            await self._update_overview()
        with contextlib.suppress(UserError):  # the store raises its own alarm
            now, steps = time.time(), round(view.history_s / view.trend.step_s)
            view.recall(await self._read(partial(self._past.series, view.names, now - view.history_s, now, steps)))
        while True:
            await self._update_overview()
            await asyncio.sleep(OVERVIEW_EVERY_S)

    async def _update_overview(self) -> None:
        try:
            began = time.monotonic()
            while await self._reader.run(self._past.update_overview):
                await asyncio.sleep(time.monotonic() - began)  # half of the time at most
                began = time.monotonic()
        except UserError as error:
            log.warning("cannot index the history for the page", problem=str(error))

    async def _read[T](self, query: Callable[[], T]) -> T:
        await self._context.store.flush()
        return await self._reader.run(query)

    async def _route(self, request: web.BaseRequest) -> web.Response | Pending:
        path = "/index.html" if request.path == "/" else request.path
        if request.method == "POST" and request.path == "/" and self._settings.token_file:
            return partial(self._access.sign_in, request)
        if path not in _PUBLIC and (refusal := self._access.refusal(request)) is not None:
            return refusal
        if request.method == "POST" and path.startswith("/command/"):
            return partial(self._command, request, path.removeprefix("/command/"))
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="Only a command can be sent.\n", headers={"Allow": "GET, HEAD"})
        if path in self._files:
            return web.Response(body=self._files[path], content_type=_TYPES[path.rpartition(".")[2]], charset="utf-8")
        if path == "/metrics":
            return web.Response(body=await self._snapshot(path), headers={"Content-Type": CONTENT_TYPE})
        try:
            if path == "/state":
                run, after = request.query.get("run", ""), float(request.query.get("after", 0))
                return _json(self._view.update(await self._snapshot(path), run, after))
            if query := self._query(path, request.query):
                return partial(self._answer_query, query)
        except KeyError, ValueError:
            return web.Response(status=400, text="The address is incomplete, or its span does not end after it begins.")
        return web.Response(status=404, text="There is / and there is /metrics.\n")

    def _query(self, path: str, asked: Mapping[str, str]) -> Callable[[], object] | None:
        match path:
            case "/series":
                since, until = _times(asked, "since", "until")
                return partial(self._past.series, set(self._view.names), since, until)
            case "/incidents":
                return partial(self._past.incidents, *_times(asked, "since", "until"))
            case "/incident":
                return partial(self._past.incident, asked["signal"], asked["id"], *_times(asked, "began"))
            case "/lab-values":
                return partial(self._past.lab_values, asked["signal"])
        return None

    async def _answer_query(self, query: Callable[[], object]) -> web.Response:
        if self._queries >= MOST_QUERIES:
            return web.Response(status=503, text="The gateway is busy reading its history. Try again.")
        self._queries += 1
        try:
            body = await asyncio.wait_for(self._read(lambda: msgspec.json.encode(query())), QUERY_S)
        except (UserError, TimeoutError) as error:
            return web.Response(status=503, text=str(error) or "The disk does not answer.")
        finally:
            self._queries -= 1
        return web.Response(status=404, text="It is no longer in the history.") if body == b"null" else _json(body)

    async def _command(self, request: web.BaseRequest, verb: str) -> web.Response:
        if not self._settings.commands:
            return web.Response(status=403, text="The page is read-only. Set commands = true in [web].\n")
        if not is_from_the_page(request):
            return web.Response(status=403, text="Send a command as application/json, and not from another site.\n")
        if verb not in VERBS:
            return web.Response(status=404, text=f"The page's commands are {', '.join(VERBS)}.\n")
        reply = answer(verb, await read_body(request), VERBS, self._context.carry_out)
        self._snapshots.clear()
        return _json(msgspec.json.encode(reply))

    async def _snapshot(self, path: str) -> bytes:
        at = self._live.clock()
        made_at, body = self._snapshots.get(path, (-math.inf, b""))
        if at - made_at > SHARED_S:
            connected = self._context.uplink.connection.connected
            body = await render_metrics(self._live) if path == "/metrics" else self._view.state(at, connected)
            self._snapshots[path] = at, body
        return body


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json")


def _times(asked: Mapping[str, str], *keys: str) -> list[float]:
    """Unix seconds, each at least a second after the one before."""
    times = [float(asked[key]) for key in keys]
    if not all(later - earlier >= 1 for earlier, later in zip([-1, *times], [*times, LATEST_TIME], strict=True)):
        raise ValueError("out of order")
    return times
