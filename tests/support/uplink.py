import asyncio
import functools
import itertools
import time
from datetime import timedelta

import uvloop

from edge_agent.core.events import Alarm, Reading
from edge_agent.mqtt.uplink import Uplink
from edge_agent.store.store import Store
from tests.support.configs import config_from
from tests.support.rig import START, head


def on_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        uvloop.run(test(*arguments, **fixtures))

    return run


async def until(condition, timeout=30):
    """The first true result. The timeout only ends a hang."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.01)
    return result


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


class Box:
    """A store and an uplink with no pipeline. The store's clock moves only with `pass_time`."""

    def __init__(self, folder, port, mqtt="", more=""):
        self.folder, self.port = folder, port
        self.config = self.configured(mqtt, more)
        self.at, self.clock_error = 0.0, timedelta()
        self.conditions, self.announced, self.commands, self.values = [], [], [], []
        self._seqs = {}

    def configured(self, mqtt="", more="", name="t"):
        return config_from(
            f'[gateway]\nname = "{name}"\n[mqtt]\nport = {self.port}\n{mqtt}\n{head()}\n{more}', self.folder
        )

    async def __aenter__(self):
        self.store = Store(self.config, self.conditions.append, lambda: self.at)
        self.uplink = Uplink(self.config, self.store, self.carry_out, self.announced.append)
        self.uplink.start()
        return self

    async def __aexit__(self, *_):
        await self.uplink.stop()
        await self.store.close()

    def carry_out(self, command):
        self.commands.append(command)
        return "Done"

    def read(self, values=None, device="head", faults=None):
        seq = next(self._seqs.setdefault(device, itertools.count(self.store.first_seq(device))))
        moment = START + timedelta(seconds=self.at) + self.clock_error
        reading = Reading(device, moment, True, seq, values or {"bearing": seq % 1000 / 10}, faults or {})
        self.uplink.publish(reading)
        return reading

    async def pass_time(self, seconds):
        self.at += seconds
        await self.store.tick()

    async def connected(self, wanted=True):
        await until(lambda: self.uplink.connection.connected == wanted)

    async def drained(self):
        await until(lambda: not self.uplink.health().pending and not self.uplink.connection.receipts(), timeout=100)


def live(client, device="head"):
    return [reading["seq"] for reading in client.payloads(f"edge/t/readings/{device}")]


def backlog(client, device="head"):
    return [reading["seq"] for message in client.payloads(f"edge/t/backlog/{device}") for reading in message]
