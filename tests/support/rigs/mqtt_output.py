from datetime import timedelta

from edge_agent.core.events import Alarm, Reading
from edge_agent.core.signal_catalog import SignalCatalog
from edge_agent.daemon.delivery import Delivery
from tests.support.configs import config_from
from tests.support.event_loop import until
from tests.support.rigs.pipeline import START, head


def alarm(number, signal="head.bearing", change="raised"):
    return Alarm(
        id=f"a-{number}",
        time=START + timedelta(seconds=number),
        signal=signal,
        kind="overheat",
        change=change,
        occurrence=f"a-{number}",
        active=change == "raised",
        acknowledged=False,
        message="Too hot",
    )


class MqttOutputRig:
    """A store and the MQTT output with no pipeline. The store's clock moves only with `pass_time`."""

    def __init__(self, folder, port, mqtt="", more=""):
        self.folder, self.port = folder, port
        self.config = self.configured(mqtt, more)
        self.at, self.clock_error = 0.0, timedelta()
        self.conditions, self.commands, self.values, self.found = [], [], [], None

    def configured(self, mqtt="", more="", name="t"):
        return config_from(
            f'[gateway]\nname = "{name}"\n[mqtt]\nport = {self.port}\n{mqtt}\n{head()}\n{more}', self.folder
        )

    async def __aenter__(self):
        self.delivery = Delivery(self.config, self.carry_out, self.report, self.on_found, lambda: self.at)
        self.store, self.uplink = self.delivery.store, self.delivery.uplink
        self.publish, self.health, self.cursor = self.delivery.publish, self.delivery.health, self.store.cursor("mqtt")
        await self.reconfigure(self.config)
        return self

    async def __aexit__(self, *_):
        await self.delivery.stop()

    async def reconfigure(self, config):
        await self.delivery.stop_outputs()
        await self.delivery.start_outputs(config, SignalCatalog({}, {}, {}))

    def report(self, condition):
        if condition.kind == "disk" and [condition] != self.conditions[-1:]:
            self.conditions.append(condition)

    def on_found(self, alarms, state):
        self.found = alarms, state

    @property
    def announced(self):
        return list(self.store.alarms.values())

    def carry_out(self, command):
        self.commands.append(command)
        return "Done"

    def read(self, values=None, device="head", faults=None):
        seq = self.store.next_seq(device)
        moment = START + timedelta(seconds=self.at) + self.clock_error
        reading = Reading(device, moment, True, seq, values or {"bearing": seq % 1000 / 10}, faults or {})
        self.publish(reading)
        return reading

    async def pass_time(self, seconds):
        self.at += seconds
        await self.store.tick()

    async def connected(self, wanted=True):
        await until(lambda: self.uplink.connection.connected == wanted)

    async def drained(self):
        await self.store.alarms_announced()
        await until(lambda: not self.health().pending and not self.uplink.connection.receipts(), timeout=100)


def live(client, device="head"):
    return [reading["seq"] for reading in client.payloads(f"edge/t/readings/{device}")]


def backlog(client, device="head"):
    return [reading["seq"] for message in client.payloads(f"edge/t/backlog/{device}") for reading in message]
