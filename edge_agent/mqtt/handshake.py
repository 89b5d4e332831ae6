"""Logs in to the broker, in whichever version of MQTT it speaks."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from time import monotonic

from edge_agent.config.delivery import Mqtt
from edge_agent.core.threads import Worker
from edge_agent.mqtt.dialling import dial, explain
from edge_agent.mqtt.session import Session

ANSWER_S = 10.0
V5_SILENCE_S = 2.0  # some 3.1.1 brokers neither answer a version 5 client nor hang up


class _NotVersion5(ConnectionError):
    """The broker said so, or else gave no answer, which an outage explains just as well."""


class Handshake:
    def __init__(self, prepare: Callable[[socket.socket, bool], Session]) -> None:
        """`prepare` makes a session, with its will, from an open link and whether to speak version 5."""
        self._prepare = prepare
        self._dialler = Worker("mqtt-dial")
        self._expect_311 = True

    def close(self) -> None:
        self._dialler.close()

    async def connect(self, settings: Mqtt) -> Session:
        if settings.version != "auto":
            return await self._attempt(settings, settings.version == "5", ANSWER_S)
        patience_s = V5_SILENCE_S
        while True:
            expected, self._expect_311 = self._expect_311, False
            with contextlib.suppress(_NotVersion5):
                return await self._attempt(settings, True, patience_s)
            began = monotonic()
            session = await self._attempt(settings, False, ANSWER_S)
            self._expect_311 = True
            # Version 5 gets another chance if the broker is merely slow, or may have come back between the two.
            if patience_s < ANSWER_S and monotonic() - began > patience_s / 2:
                patience_s = ANSWER_S
            elif expected:
                return session
            await session.say_goodbye()
            session.client.abort(ConnectionError())

    async def _attempt(self, settings: Mqtt, v5: bool, patience_s: float) -> Session:
        link, password = await self._dialler.run(lambda: dial(settings))
        session = self._prepare(link, v5)
        client = session.client
        try:
            if settings.username is not None:
                client.username_pw_set(settings.username, password)
            client.connect(*settings.address, round(settings.keepalive))
            session.watch_writes()
            await asyncio.wait([session.answer], timeout=patience_s)
            answer = session.answer.result() if session.answer.done() else None
            if answer is None or answer == "Unsupported protocol version":
                cause = str(answer) if answer else explain(client.error or TimeoutError("no answer to CONNECT"))
                suspect = "the client certificate in cert_file" if settings.encrypted else "whether the port needs tls"
                raise (_NotVersion5 if v5 else ConnectionError)(f"{cause}. Check version, and {suspect}")
            if answer.is_failure:
                raise ConnectionError(f"the broker refused the login: {answer}. Check username, password and client_id")
        except BaseException:
            client.abort(ConnectionError())
            raise
        return session
