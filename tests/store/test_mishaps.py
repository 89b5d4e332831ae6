"""Outages, part-sent backlogs, kills and restarts in random order."""

import itertools
import random
import shutil
from datetime import timedelta

import msgspec
import pytest

from edge_agent.core.events import Reading
from edge_agent.store import store
from edge_agent.store.formats import batches
from edge_agent.store.owed import runs
from edge_agent.store.store import Store
from edge_agent.store.writing import schedule
from tests.support.configs import config_from
from tests.support.event_loop import on_loop
from tests.support.rigs.pipeline import START, head


class Life:
    def __init__(self, folder, chance):
        self.chance, self.at = chance, 0
        self.folders = (folder / str(number) for number in itertools.count())
        self.made, self.owed, self.unticked = {}, set(), set()
        self.start(next(self.folders))

    def start(self, folder):
        self.store = Store(config_from(head(), folder), lambda _: None, lambda: self.at)
        self.cursor = self.store.cursor("mqtt")
        self.cursor.attached = True

    def read(self, missed):
        device = self.chance.choice("ab")
        seq = self.store.next_seq(device)
        assert (device, seq) not in self.made
        reading = Reading(device, START + timedelta(seconds=self.at), True, seq, {"x": self.chance.random()}, {})
        self.made[device, seq] = msgspec.json.encode(reading)
        self.store.append(reading)
        if missed:
            self.cursor.miss(self.cursor.receipt(reading))
            self.unticked.add((device, seq))

    async def tick(self):
        self.at += self.chance.choice([1, 1, 1, 40])
        await self.store.tick()
        self.owed, self.unticked = self.owed | self.unticked, set()

    async def send(self, whole):
        devices = list(self.cursor.debts)
        found = await self.cursor.readings(devices)
        for device in devices:
            readings = found.readings.get(device, [])
            sent = readings if whole else readings[: len(readings) // 2]
            assert all(payload == self.made[device, seq] for seq, payload in sent)
            self.cursor.debts.settle(device, runs(seq for seq, _ in sent))
            self.owed -= (keys := {(device, seq) for seq, _ in sent})
            self.unticked -= keys
            if whole:
                self.cursor.end_round(device, found)
        assert self.cursor.dropped == 0

    async def restart(self, killed):
        folder = next(self.folders)
        if not killed:
            await self.store.close()
            self.owed |= self.unticked
        else:
            await self.store._writer.journal(None)  # what was handed to it is written
        shutil.copytree(self.store.folder, folder / "state")
        if killed:
            await self.store.close()
        self.unticked = set()
        self.start(folder)


@pytest.mark.parametrize("seed", range(2))
@on_loop
async def test_whatever_was_owed_at_a_tick_is_delivered_unaltered(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(store, "TICK_S", 1000)
    monkeypatch.setattr(schedule, "LONG_OUTAGE_S", 3)
    monkeypatch.setattr(batches, "ROUND_SAMPLES", 20)
    monkeypatch.setattr("time.time", lambda: 0.0)
    life = Life(tmp_path, chance := random.Random(seed))
    for _ in range(120):
        for _ in range(chance.randrange(5)):
            life.read(missed=chance.random() < 0.7)
        if (luck := chance.random()) < 0.75:
            await life.tick()
        elif luck < 0.9:
            await life.send(whole=chance.random() < 0.5)
        else:
            await life.restart(killed=chance.random() < 0.8)
    while life.cursor.debts:
        await life.send(whole=True)
    assert not life.owed | life.unticked
    await life.store.close()
