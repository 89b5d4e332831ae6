"""Logs in to the broker on the best terms that it takes: MQTT 5, with a retained will at QoS 1."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

from edge_agent.config.sections.mqtt import Mqtt
from edge_agent.core.system.threads import Worker
from edge_agent.mqtt.dialling import dial, explain
from edge_agent.mqtt.session import MqttSession

ANSWER_S = 10.0
V5_SILENCE_S = 2.0  # some 3.1.1 brokers neither answer a version 5 client nor hang up
LOGIN_REFUSALS = "Bad user name or password", "Not authorized", "Client identifier not valid", "Banned"

Will = Callable[[], tuple[str, bytes]]  # gives a topic and a payload, anew for each CONNECT


class Terms(NamedTuple):
    v5: bool
    retain: bool = True
    qos: int = 1


# A 3.1.1 broker cannot say that it lacks retained messages or QoS 1. It hangs up on a will that asks for them.
_TERMS_311 = Terms(False), Terms(False, retain=False), Terms(False, qos=0), Terms(False, False, 0)


class Handshake:
    def __init__(self, will: Will | None, retain_will: bool) -> None:
        self._will, self._retain_will = will, retain_will
        self._dialler = Worker("mqtt-dial")
        self._usual: Terms | None = Terms(v5=False)

    def close(self) -> None:
        self._dialler.close()

    async def connect(self, settings: Mqtt, client_id: str) -> MqttSession:
        """Lesser terms than last time are accepted only the second time, as an outage may have ended in between."""
        patience_s = V5_SILENCE_S if settings.version == "auto" else ANSWER_S
        best = Terms(v5=settings.version != "3.1.1")
        while True:
            usual, self._usual = self._usual, None
            session, terms, took_s = await self._negotiate(settings, client_id, best, patience_s)
            if terms.v5 or terms == best:
                return session
            self._usual = terms
            if patience_s < ANSWER_S and took_s > patience_s / 2:  # it may speak version 5, only slowly
                patience_s = ANSWER_S
            elif terms == usual:
                return session
            await session.say_goodbye()

    async def _negotiate(
        self, settings: Mqtt, client_id: str, terms: Terms, v5_patience_s: float
    ) -> tuple[MqttSession, Terms, float]:
        while True:
            began = monotonic()
            session = await self._attempt(settings, client_id, terms, v5_patience_s if terms.v5 else ANSWER_S)
            answer = session.answer.result()
            if answer is not None and not answer.is_failure:
                return session, terms, monotonic() - began
            session.abort()
            if answer == "Retain not supported" and terms.retain:
                terms = terms._replace(retain=False)
            elif answer == "QoS not supported" and terms.qos:
                terms = terms._replace(qos=0)
            elif answer is not None and answer != "Unsupported protocol version":
                cure = "username, password and client_id" if answer in LOGIN_REFUSALS else "the broker's own log"
                raise ConnectionError(f"the broker refused the login: {answer}. Check {cure}")
            elif terms.v5 and settings.version == "auto":
                terms = _TERMS_311[0]
            elif terms in _TERMS_311[:-1] and self._will and answer is None and session.error is None:
                terms = _TERMS_311[_TERMS_311.index(terms) + 1]
            else:
                cause = answer or explain(session.error or ConnectionError("the broker hung up"))
                suspect = "the client certificate in cert_file" if settings.encrypted else "whether the port needs tls"
                raise ConnectionError(f"{cause}. Check version, and {suspect}")

    async def _attempt(self, settings: Mqtt, client_id: str, terms: Terms, patience_s: float) -> MqttSession:
        protocol = MQTTv5 if terms.v5 else MQTTv311
        client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False)
        client.max_inflight_messages = 0  # the session keeps the window
        if self._will:
            client.will_set(*self._will(), terms.qos, self._retain_will and terms.retain)
        await self._dialler.run(lambda: dial(client, settings))
        session = MqttSession(client, terms.retain, terms.qos)
        try:
            await asyncio.wait([session.answer], timeout=patience_s)
        finally:
            if not session.answer.done():
                session.abort(TimeoutError("no answer to CONNECT"))
        return session
