"""A kill is a copy of the folder, taken while the store runs."""

import os
import shutil
import threading

import pytest

from edge_agent.store import store
from edge_agent.store.formats.journal import Journal, journal_files
from edge_agent.store.reading.history import HistoryReader
from edge_agent.store.writing import schedule
from tests.support.event_loop import on_loop, until
from tests.support.processes import free_port
from tests.support.rigs.mqtt_output import MqttOutputRig, alarm, backlog


@pytest.fixture(autouse=True)
def only_the_test_ticks(monkeypatch):
    monkeypatch.setattr(store, "TICK_S", 1000)


def stored(folder):
    return [reading.seq for reading in HistoryReader(folder / "state").readings()]


async def seconds(box, count):
    seqs = []
    for _ in range(count):
        seqs.append(box.read().seq)
        await box.pass_time(1)
    return seqs


@pytest.mark.parametrize(
    ("damage", "lost"),
    [(lambda data: data, 0), (lambda data: data[:-3], 1), (lambda data: data + bytes(500), 0)],
    ids=["killed", "torn", "padded"],
)
@on_loop
async def test_a_kill_in_an_outage_loses_nothing(broker, tmp_path, damage, lost):
    killed = tmp_path / "killed"
    async with MqttOutputRig(tmp_path, free_port()) as box:
        seqs = await seconds(box, 1)
        await box.pass_time(2000)
        seqs += await seconds(box, 5)
        shutil.copytree(box.store.folder, killed / "state")
    [journal], kept = journal_files(killed / "state"), seqs[: len(seqs) - lost]
    journal.write_bytes(damage(journal.read_bytes()))
    client = broker.client()
    async with MqttOutputRig(killed, broker.port) as box:
        await box.drained()
        assert box.health().dropped == 0
    await until(lambda: backlog(client) == kept)
    assert stored(killed) == kept


@on_loop
async def test_a_kill_with_the_broker_up_loses_no_history(broker, tmp_path):
    async with MqttOutputRig(tmp_path, broker.port) as box:
        await box.connected()
        seqs = await seconds(box, 20)
        await box.drained()
        await box.pass_time(1)
        shutil.copytree(box.store.folder, tmp_path / "killed/state")
    assert stored(tmp_path / "killed") == seqs
    async with MqttOutputRig(tmp_path / "killed", free_port()) as box:
        assert box.health().pending == 0
    assert stored(tmp_path / "killed") == seqs


@on_loop
async def test_alarms_announced_while_a_sync_hangs_outlive_a_kill(tmp_path, monkeypatch):
    synced, alarms = threading.Event(), [alarm(1), alarm(2, "head.motor")]
    monkeypatch.setattr(os, "fdatasync", lambda _: synced.wait())
    async with MqttOutputRig(tmp_path, free_port()) as box:
        for one in alarms:
            box.publish(one)
            await until(
                lambda one=one: one in box.announced and one in HistoryReader(box.store.folder).standing_alarms()
            )
        shutil.copytree(box.store.folder, tmp_path / "killed/state")
        synced.set()
    async with MqttOutputRig(tmp_path / "killed", free_port()) as box:
        assert (box.store.standing_alarms(), box.health().pending) == (alarms, 2)


@on_loop
async def test_what_is_owed_is_synced_each_second_and_after_an_hour_every_ten(tmp_path, monkeypatch):
    syncs = []
    monkeypatch.setattr(Journal, "sync", lambda journal: syncs.append(journal))
    async with MqttOutputRig(tmp_path, free_port()) as box:
        box.read()
        await until(lambda: box.cursor.debts)
        await seconds(box, 20)
        assert len(syncs) >= 20
        await box.pass_time(schedule.LONG_OUTAGE_S)
        syncs.clear()
        await seconds(box, 20)
        assert len(syncs) == 2


@on_loop
async def test_the_database_takes_what_the_journal_cannot(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.store.formats.journal.LARGEST_FILE", -1)
    async with MqttOutputRig(tmp_path, free_port()) as box:
        seqs = await seconds(box, 3)
        assert stored(tmp_path) == seqs
