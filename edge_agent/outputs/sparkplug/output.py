"""`[sparkplug]`: when the node is born and when it dies. A connection has one will, so this has its own."""

import asyncio
import contextlib
import math

import msgspec
import structlog

from edge_agent.core.errors import UserError
from edge_agent.core.events import Alarm, Estimate, Event, Forecast, Reading
from edge_agent.mqtt.connection import Connection
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.output import Output, OutputContext
from edge_agent.outputs.sparkplug.backlog import Backlog, BacklogV1
from edge_agent.outputs.sparkplug.payloads import asks_for_rebirth
from edge_agent.outputs.sparkplug.session import NodeSession, death_certificate
from edge_agent.outputs.state_files import PATIENCE_S, read_state_file, save_state_file

MOST_POINTS = 2000
MOST_UNWRITTEN, BACKLOG_UNWRITTEN = 2000, 10
REBIRTH_GAP_S = 1
SAVE_GAP_S = 5
RETRY_S = 60
WATCH_S = 1

log = structlog.get_logger()


class _SavedSparkplug(msgspec.Struct):
    bd_seq: int = -1
    account: BacklogV1 | None = None  # only in version 1
    version: int = 2


class _HostState(msgspec.Struct):
    online: bool
    timestamp: float


class SparkplugOutput(Output):
    def __init__(self, live: LiveState) -> None:
        assert live.config.sparkplug
        live.refuse_over(MOST_POINTS, "sparkplug")
        _refuse_case_twins(live)
        self._live, self._settings = live, live.config.sparkplug
        self._state_file = live.config.gateway.state_dir / "sparkplug.json"
        self._session: NodeSession | None = None
        self._catching_up: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self._born_at = self._saved_at = self._host_timestamp = -math.inf
        self._rebirth_waits = self._leaving = self._dropped = self._birth_waits = False

    def describe(self) -> list[str]:
        host = self._settings.primary_host
        return [f"Sparkplug B: {self._topic('NBIRTH')}" + (f', once the host "{host}" is online' if host else "")]

    async def start(self, context: OutputContext) -> None:
        cursor, state = context.store.cursor("sparkplug"), _SavedSparkplug()
        with contextlib.suppress(TimeoutError):  # a hung disk must not keep the node from being born
            state = await asyncio.wait_for(read_state_file(self._state_file, _SavedSparkplug), PATIENCE_S)
        if state.account:
            cursor.miss_all(state.account.debts(context.store.began))
        for device in cursor.debts.keys() - self._live.config.devices.keys():
            del cursor.debts[device]
        self._bd_seq, self._backlog, self._saved = state.bd_seq, Backlog(cursor), b""
        self._connection = Connection(
            self._live.config, self._will, will_at_goodbye=True, suffix="-sparkplug", on_disconnect=self._on_loss
        )
        host = self._settings.primary_host
        filters = [self._topic("NCMD"), *([f"spBv1.0/STATE/{host}"] if host else [])]
        self._connection.listen(filters, self._on_message, None if host else self._begin)
        self._connection.start()
        self._watching = asyncio.create_task(self._watch())
        cursor.attached = True

    def handle(self, event: Event) -> None:
        session = self._session
        if isinstance(event, Reading):
            self._backlog.note(event)
            if session:
                session.reading(event)
        elif session and (isinstance(event, Estimate) or (isinstance(event, Alarm) and self._has_metric(event))):
            session.report([event.signal])
        elif session and isinstance(event, Forecast):
            session.touch(event.signal)

    def beat(self) -> None:
        self._save_if_changed()
        if self._session and self._dropped:
            self._leave(cleanly=False)
            raise ConnectionError("the broker is too far behind, or takes no message as large as the node's birth")
        if self._birth_waits:
            self._begin()
        self._rebirth_if_due()
        if session := self._session:
            session.beat()
            self._backlog.checkpoint(self._live.clock(), self._unconfirmed_s)
            self._catch_up_if_owed(session)

    async def stop(self) -> None:
        self._watching.cancel()
        self._backlog.cursor.attached = False
        if self._born:  # a primary host may be dead already, with its will still to come
            self._leave(cleanly=not (self._dropped or self._connection.unwritten or self._settings.primary_host))
        self._leaving = True
        if self._saving:
            await self._saving
        await asyncio.gather(self._connection.stop(), save_state_file(self._state_file, self._state()))

    @property
    def _born(self) -> bool:
        return self._session is not None or self._rebirth_waits

    @property
    def _unconfirmed_s(self) -> float:
        """How long data may go into a dead link unnoticed. A broker waits 1.5 keep-alives before it sends a will."""
        host_s = 2 * self._settings.host_keepalive if self._settings.primary_host else 0
        return max(self._connection.longest_silence_s, host_s)

    def _topic(self, kind: str, device: str | None = None) -> str:
        node = f"spBv1.0/{self._settings.group}/{kind}/{self._live.config.gateway.name}"
        return f"{node}/{device}" if device else node

    def _will(self) -> tuple[str, bytes]:
        self._bd_seq = (self._bd_seq + 1) % 256
        return self._topic("NDEATH"), death_certificate(self._bd_seq)

    def _send(self, kind: str, device: str | None, payload: bytes) -> None:
        """After one message is dropped, so are the rest: a hole in `seq` cannot be mended, only born anew."""
        self._dropped = (
            self._dropped
            or self._connection.unwritten >= MOST_UNWRITTEN
            or not self._connection.publish(self._topic(kind, device), payload)
        )

    def _begin(self) -> None:
        self._birth_waits = not self._live.alive(self._live.clock())
        if not self._leaving and not self._birth_waits:
            self._be_born()

    def _be_born(self) -> None:
        self._end_session()
        self._born_at, self._dropped = self._live.clock(), False
        self._backlog.session_began(self._born_at)
        self._session = NodeSession(self._live, self._bd_seq, self._send)
        self._catch_up_if_owed(self._session)

    def _catch_up_if_owed(self, session: NodeSession) -> None:
        if self._backlog.owes(session) and (self._catching_up is None or self._catching_up.done()):
            self._catching_up = asyncio.create_task(self._catch_up(session))

    def _has_metric(self, alarm: Alarm) -> bool:
        return alarm.kind in self._live.catalog.alarms.get(alarm.signal, ())

    def _ask_rebirth(self, missed: bool) -> None:
        """DATA stops at once. The birth may wait a moment, so that a storm of requests cannot flood the broker."""
        if self._connection.discard_waiting() or missed:
            self._backlog.session_ended(cleanly=False)
        elif self._session:
            self._backlog.pause()
        self._end_session()
        self._rebirth_waits = True
        self._rebirth_if_due()

    def _rebirth_if_due(self) -> None:
        if self._rebirth_waits and self._live.clock() - self._born_at >= REBIRTH_GAP_S:
            self._be_born()

    def _end_session(self) -> None:
        self._session, self._rebirth_waits = None, False
        if self._catching_up:
            self._catching_up.cancel()

    def _leave(self, cleanly: bool) -> None:
        """A deliberate DISCONNECT cancels the will, so the death is sent by hand."""
        self._end_session()
        self._backlog.session_ended(cleanly)
        self._leaving = True
        self._connection.publish(self._topic("NDEATH"), death_certificate(self._bd_seq), qos=1)
        self._connection.restart()

    def _on_loss(self) -> None:
        if self._born:
            self._end_session()
            self._backlog.session_ended(cleanly=False)
        self._leaving, self._birth_waits, self._host_timestamp = False, False, -math.inf

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic != self._topic("NCMD"):
            self._on_host_state(payload)
        elif self._born and not retained and asks_for_rebirth(payload):
            self._ask_rebirth(missed=self._dropped)

    def _on_host_state(self, payload: bytes) -> None:
        try:
            state = msgspec.json.decode(payload, type=_HostState)
        except msgspec.MsgspecError, UnicodeDecodeError:
            log.warning("ignored a primary host's STATE that is not Sparkplug 3.0 JSON")
            return
        if state.timestamp < self._host_timestamp:  # the will of one of the host's earlier sessions
            return
        reconnected = state.timestamp > self._host_timestamp
        self._host_timestamp, self._birth_waits = state.timestamp, False
        if state.online and not self._born:
            self._begin()
        elif state.online and reconnected:  # it was back before the broker missed it, so there was no will
            self._ask_rebirth(missed=True)
        elif self._born and not state.online:
            log.warning("the Sparkplug primary host is offline; its data is kept", host=self._settings.primary_host)
            self._leave(cleanly=False)  # its will, too, comes some time after its link died

    async def _watch(self) -> None:
        """A host keeps the last values as good until the node dies, and a stalled pipeline sends no beat to say so."""
        while True:
            was_alive = self._live.alive(self._live.clock())
            await asyncio.sleep(WATCH_S)  # a loop that was only held up has its beat in this time
            if self._born and not was_alive and not self._live.alive(self._live.clock()):
                self._leave(cleanly=False)

    async def _catch_up(self, session: NodeSession) -> None:
        try:
            await self._backlog.send(session, self._has_metric, lambda: self._connection.unwritten < BACKLOG_UNWRITTEN)
        except Exception:
            log.exception("the Sparkplug backlog could not be sent, and waits")
            await asyncio.sleep(RETRY_S)

    def _state(self) -> _SavedSparkplug:
        return _SavedSparkplug(self._bd_seq)

    def _save_if_changed(self) -> None:
        at = self._live.clock()
        if at - self._saved_at >= SAVE_GAP_S and (self._saving is None or self._saving.done()):
            self._saved_at = at
            if (state := msgspec.json.encode(self._state())) != self._saved:
                self._saved, self._saving = (
                    state,
                    asyncio.create_task(save_state_file(self._state_file, msgspec.Raw(state))),
                )


def _refuse_case_twins(live: LiveState) -> None:
    """SCADA tag paths ignore case, so such twins would share one tag."""
    for names in (live.config.devices, live.catalog.alarms.keys() | live.points.keys()):
        seen: dict[str, str] = {}
        for name in sorted(names):
            if (twin := seen.setdefault(name.casefold(), name)) != name:
                cause = f'"{twin}" and "{name}" differ only in case, so a SCADA host would take them for one'
                raise UserError(f"{live.config.file}: [sparkplug]", cause, "Rename one")
