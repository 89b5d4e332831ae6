"""`[web]`: the page, its data and `/metrics`."""

import asyncio
import contextlib
import math
from importlib import resources
from typing import TYPE_CHECKING

import structlog
from aiohttp import web

from edge_agent.core.errors import UserError
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.output import Output
from edge_agent.outputs.web.access import Access
from edge_agent.outputs.web.metrics import CONTENT_TYPE, render_metrics
from edge_agent.outputs.web.past import read_past
from edge_agent.outputs.web.server import PacedServer
from edge_agent.outputs.web.view import View

if TYPE_CHECKING:
    from edge_agent.mqtt.uplink import Uplink
    from edge_agent.store.store import Store

SHARED_S = 0.25  # requests this close together get the same snapshot
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'",
    "Referrer-Policy": "no-referrer",
    "Server": "edge-agent",
    "X-Content-Type-Options": "nosniff",
}

log = structlog.get_logger()


class Page(Output):
    def __init__(self, live: LiveState) -> None:
        assert live.config.web
        self._live, self._settings = live, live.config.web
        self._access = Access(self._settings, f"{live.config.file}: [web]")
        self._view = View(live)
        self._server = PacedServer(self._settings.listen, self._answer)
        self._files = {
            f"/{file.name}": file.read_bytes() for file in (resources.files(__package__) / "static").iterdir()
        }
        self._snapshots: dict[str, tuple[float, bytes]] = {}

    def describe(self) -> list[str]:
        who = "with the token" if self._settings.token_file else "from this machine only"
        return [f"Live page at http://{self._settings.listen}/ and metrics at /metrics, {who}"]

    async def start(self, uplink: "Uplink", store: "Store") -> None:
        await self._server.start()
        self._recalling = asyncio.create_task(self._recall(store))
        log.info("serving the live page", url=f"http://{self._settings.listen}/")

    async def _recall(self, store: "Store") -> None:
        view = self._view
        with contextlib.suppress(UserError):  # the store raises its own alarm
            await store.flush()
            view.record_past(await asyncio.to_thread(read_past, self._live, view.names, view.history_s, view.step_s))

    def beat(self) -> None:
        self._view.record(self._live.clock())

    async def stop(self) -> None:
        self._recalling.cancel()
        await self._server.stop()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        refusal = None if request.path == "/page.css" else self._access.refusal(request, self._files["/sign-in.html"])
        try:
            response = await self._route(request) if refusal is None else refusal
        except Exception:
            log.exception("the page could not answer")
            raise
        response.headers.update(_HEADERS)
        return response

    async def _route(self, request: web.BaseRequest) -> web.Response:
        path = "/index.html" if request.path == "/" else request.path
        if request.method not in ("GET", "HEAD"):
            return web.Response(status=405, text="The page is read-only.\n", headers={"Allow": "GET, HEAD"})
        if path in self._files:
            return web.Response(body=self._files[path], content_type=_TYPES[path.rpartition(".")[2]], charset="utf-8")
        if path == "/metrics":
            return web.Response(body=await self._snapshot(path), headers={"Content-Type": CONTENT_TYPE})
        if path != "/state":
            return web.Response(status=404, text="There is / and there is /metrics.\n")
        try:
            after = float(request.query.get("after", 0))
        except ValueError:
            return web.Response(status=400, text="after is not a number.\n")
        body = self._view.update(await self._snapshot(path), request.query.get("run", ""), after)
        return web.Response(body=body, content_type="application/json")

    async def _snapshot(self, path: str) -> bytes:
        at = self._live.clock()
        made_at, body = self._snapshots.get(path, (-math.inf, b""))
        if at - made_at > SHARED_S:
            body = await render_metrics(self._live) if path == "/metrics" else self._view.state(at)
            self._snapshots[path] = at, body
        return body
