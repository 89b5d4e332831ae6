import contextlib
import json
import random
import shutil
import sqlite3
import threading
import time
from datetime import timedelta

import pytest

from edge_agent.core.errors import UserError
from edge_agent.core.events import Forecast
from edge_agent.store import log, store
from edge_agent.store.formats.database import size_on_disk
from edge_agent.store.formats.journal import journal_files
from edge_agent.store.reading.history import HistoryReader
from edge_agent.store.store import Store
from edge_agent.store.writing import buffer, disk
from tests.support.event_loop import on_loop, until
from tests.support.processes import free_port
from tests.support.rigs.mqtt_output import START, MqttOutputRig, alarm, backlog

YEAR = timedelta(days=365)


def stored(box):
    return list(HistoryReader(box.store.folder).readings())


def noise(chance):
    return {f"s{number}": chance.random() for number in range(50)}


def run_sql(box, statement):
    with contextlib.closing(sqlite3.connect(box.store.folder / "history.db")) as sql, sql:
        return sql.execute(statement).fetchall()


async def minutes(box, count, rows=3, values=lambda: None):
    readings = []
    for _ in range(count // 2):
        readings += [box.read(values()) for _ in range(rows)]
        await box.pass_time(120)
    return readings


@pytest.fixture
def offline(tmp_path):
    """Makes a box whose broker is absent."""
    port = free_port()
    return lambda more="": MqttOutputRig(tmp_path, port, more=more)


@on_loop
async def test_alarms_and_model_state_survive_a_restart(offline):
    async with offline() as box:
        assert (box.store.state, box.store.standing_alarms()) == (None, [])
        await box.pass_time(1)
        assert [condition.active for condition in box.conditions] == [False]
        box.publish(alarm(1))
        box.publish(alarm(2, change="cleared"))
        box.store.save_state(b"weights")
    async with offline() as box:
        assert (box.store.state, box.store.standing_alarms()) == (b"weights", [alarm(2, change="cleared")])
    assert HistoryReader(box.store.folder).standing_alarms() == [alarm(2, change="cleared")]


@on_loop
async def test_each_second_goes_to_the_journal_and_the_database_is_written_every_two_minutes(broker, tmp_path):
    async with MqttOutputRig(tmp_path, broker.port) as box:
        await box.connected()
        readings = []
        for _ in range(5):
            readings.append(box.read())
            await box.pass_time(1)
            assert stored(box) == readings
            await box.drained()
        assert run_sql(box, "SELECT count(*) FROM readings") == [(0,)]
        await box.pass_time(120)
        assert stored(box) == readings
        assert run_sql(box, "SELECT count(*) FROM readings") == [(1,)]
        assert not journal_files(box.store.folder)


@on_loop
async def test_seq_rises_after_a_kill_and_a_boot_in_the_past_and_after_losing_the_store(offline, tmp_path, monkeypatch):
    async with offline() as box:
        await box.store.flush()
        shutil.copytree(box.store.folder, tmp_path / "as-killed")
        last = [box.read().seq for _ in range(100)][-1]
    shutil.rmtree(box.store.folder)
    async with offline() as box:
        assert box.read().seq > last
    shutil.rmtree(box.store.folder)
    (tmp_path / "as-killed").rename(box.store.folder)
    monkeypatch.setattr(time, "time", lambda: 0.0)
    async with offline() as box:
        assert box.read().seq > last


@pytest.mark.parametrize("step", [YEAR, -YEAR])
@on_loop
async def test_a_clock_step_deletes_nothing_and_keeps_the_order(broker, tmp_path, monkeypatch, step):
    retention = '[history]\nretention = "1h"'
    async with MqttOutputRig(tmp_path, broker.port, more=retention) as box:
        delivered = await minutes(box, 4)
        await box.drained()
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + step.total_seconds())
    async with MqttOutputRig(tmp_path, free_port(), more=retention) as box:
        box.clock_error, missed = step, []
        for _ in range(3):
            missed += await minutes(box, 4)
            missed.append(box.read())
            box.clock_error = step - box.clock_error
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port, more=retention) as box:
        await until(lambda: backlog(client) == [one.seq for one in missed])
        await box.pass_time(120)
        assert stored(box) == delivered + missed
        around = HistoryReader(box.store.folder, START + step - timedelta(1), START + step + timedelta(1))
        assert list(around.readings()) == missed[:7] + missed[14:]


@on_loop
async def test_retention_counts_running_time_across_restarts_and_spares_what_is_owed(broker, tmp_path):
    retention = '[history]\nretention = "9m"'
    async with MqttOutputRig(tmp_path, free_port(), more=retention) as box:
        owed = await minutes(box, 20)
        assert stored(box) == owed
    async with MqttOutputRig(tmp_path, broker.port, more=retention) as box:
        await box.drained()
        await box.pass_time(120)
        assert stored(box) == owed[-12:]


@on_loop
async def test_the_size_cap_drops_the_oldest_and_counts_what_was_unsent(broker, tmp_path):
    chance, cap = random.Random(0), '[history]\nmax_size = "1MB"'
    async with MqttOutputRig(tmp_path, free_port(), more=cap) as box:
        box.publish(alarm(1))
        readings = []
        for _ in range(40):
            readings += await minutes(box, 2, 100, lambda: noise(chance))
            assert size_on_disk(box.store.folder) <= 1_000_000
        kept = stored(box)
        assert kept == readings[-len(kept) :]
        assert 1500 < len(kept) == 4000 - box.health().dropped
        assert "outbox is full" in box.conditions[-1].message
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port, more=cap) as box:
        await box.drained()
    await until(lambda: backlog(client) == [one.seq for one in kept] and client.payloads("edge/t/events"))


@on_loop
async def test_a_lowered_cap_shrinks_the_file(offline):
    chance = random.Random(0)
    async with offline() as box:
        await minutes(box, 16, 600, lambda: noise(chance))
        assert size_on_disk(box.store.folder) > 1_500_000
        box.store.reconfigure(box.configured(more='[history]\nmax_size = "1MB"'))
        await minutes(box, 4)
        assert size_on_disk(box.store.folder) <= 1_000_000


@on_loop
async def test_forecasts_are_thinned_but_each_change_of_outlook_is_kept(offline):
    async with offline() as box:
        for second in range(150):
            outlook = "reaching-limit" if 125 <= second < 148 else "safe"
            path = dict.fromkeys(("horizon_s", "value", "low", "high"), ())
            box.at = second
            box.publish(Forecast(signal="a.b", time=START, model="m", outlook=outlook, time_to_limit_s=second, **path))
    kept = [json.loads(one)["time_to_limit_s"] for one in HistoryReader(box.store.folder).payloads("predictions")]
    assert kept == [0, 60, 120, 125, 135, 145, 148]


@on_loop
async def test_a_second_daemon_is_refused(offline, monkeypatch):
    monkeypatch.setattr(disk, "LOCK_S", 0)
    async with offline() as box:
        with pytest.raises(UserError, match="another edge-agent"):
            Store(box.config, print)
        reading = box.read()
    assert stored(box) == [reading]


@on_loop
async def test_a_newer_format_is_refused_and_left_untouched(offline):
    async with offline() as box:
        box.read()
    run_sql(box, "PRAGMA user_version = 2")
    before = (box.store.folder / "history.db").read_bytes()
    for attempt in (lambda: Store(box.config, print), lambda: stored(box)):
        with pytest.raises(UserError, match="format 2"):
            attempt()
    assert (box.store.folder / "history.db").read_bytes() == before


@pytest.mark.parametrize("damage", ["header", "pages", "emptied"])
@on_loop
async def test_a_ruined_file_is_set_aside_and_announced_and_recording_goes_on(offline, damage):
    async with offline() as box:
        await minutes(box, 60)
    file = box.store.folder / "history.db"
    data = file.read_bytes()
    bad = {"header": b"junk" + data[4:], "pages": data[:2048] + b"\xff" * (len(data) - 2048), "emptied": b""}
    file.write_bytes(bad[damage])
    async with offline() as box:
        readings = await minutes(box, 2)
        assert box.conditions[-1].active
        assert "set aside" in box.conditions[-1].message
        await box.pass_time(store.NOTICE_S)
        assert not box.conditions[-1].active
    assert stored(box) == readings
    assert (box.store.folder / "history.db.corrupt").read_bytes() == bad[damage]


@on_loop
async def test_one_bad_page_costs_only_what_was_on_it(offline, tmp_path):
    chance = random.Random(0)
    async with offline() as box:
        box.publish(alarm(1))
        readings = await minutes(box, 24, 1, lambda: noise(chance))
    file, roots = box.store.folder / "history.db", dict(run_sql(box, "SELECT name, rootpage FROM sqlite_schema"))
    data = file.read_bytes()
    tables = "ledger", "model_state", "alarms", "readings_by_time", "events"
    for page in (*(roots[name] for name in tables), len(data) // 1024 - 3, len(data) // 1024):
        shutil.rmtree(box.store.folder)
        box.store.folder.mkdir()
        file.write_bytes(data[: 1024 * (page - 1)] + bytes(1024) + data[1024 * page :])
        assert len(stored(box)) >= len(readings) - 2
        async with offline() as box:
            await minutes(box, 2, 1)
            with contextlib.suppress(sqlite3.DatabaseError):  # the reading that meets the damage is tried again
                await box.cursor.readings(["head"])
            owed = {seq for seq, _ in (await box.cursor.readings(["head"])).readings["head"]}
            assert len({one.seq for one in readings} - owed) <= (0 if page in roots.values() else 2), page
            await box.pass_time(120)
            assert box.store.standing_alarms() == [alarm(1)]
            assert "set aside" in box.conditions[-1].message


@on_loop
async def test_a_damaged_batch_is_counted_and_the_rest_delivered(broker, tmp_path):
    async with MqttOutputRig(tmp_path, free_port()) as box:
        readings = await minutes(box, 6)
    run_sql(box, f"UPDATE readings SET data = x'789c00' WHERE serial = {readings[3].seq}")
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        await box.drained()
        assert box.health().dropped == 3
    await until(lambda: backlog(client) == [one.seq for one in readings[:3] + readings[6:]])


@pytest.mark.parametrize(
    ("pragma", "words"), [("max_page_count = 1", "disk is full"), ("query_only = 1", "readonly database")]
)
@on_loop
async def test_a_disk_that_refuses_writes_alarms_delivers_from_memory_and_recovers(
    broker, tmp_path, monkeypatch, pragma, words
):
    prepare, chance = disk.Database._prepare, random.Random(0)
    client = broker.client()
    broker.stop()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        readings = await minutes(box, 4)
        with monkeypatch.context() as patch:
            patch.setattr(disk.Database, "_prepare", lambda self: (prepare(self), self.sql.execute(f"PRAGMA {pragma}")))
            await box.store._writer._disk_thread.run(
                lambda: box.store._writer._disk._database.sql.execute(f"PRAGMA {pragma}")
            )
            readings += await minutes(box, 6, 20, lambda: noise(chance))
            box.publish(alarm(1))
            box.store.save_state(b"state")
            await until(lambda: box.announced)
            assert box.conditions[-1].active
            assert words in box.health().store_problem
            broker.start()
            await until(lambda: backlog(client) == [one.seq for one in readings] and client.payloads("edge/t/events"))
            await box.store._writer._disk_thread.run(
                lambda: box.store._writer._disk._database.sql.execute("PRAGMA max_page_count = 99999")
            )
        await box.pass_time(store.RETRY_S)
        assert [condition.active for condition in box.conditions] == [False, True, False]
        assert stored(box) == readings
    async with MqttOutputRig(tmp_path, broker.port) as box:
        assert (box.store.state, box.store.standing_alarms()) == (b"state", [alarm(1)])


@on_loop
async def test_with_no_disk_memory_is_bounded_and_losses_are_counted(offline, tmp_path, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_UNWRITTEN_BYTES", 50_000)
    chance = random.Random(0)
    (tmp_path / "state").write_text("a file where the folder should be")
    async with offline() as box:
        await box.pass_time(1)
        assert box.conditions[-1].active
        readings = await minutes(box, 40, 20, lambda: noise(chance))
        health = box.health()
        assert 50 < health.pending == 400 - health.dropped < 130
        (tmp_path / "state").unlink()
        await box.pass_time(store.RETRY_S)
        assert not box.conditions[-1].active
        assert stored(box) == readings[health.dropped :]


@on_loop
async def test_a_disk_that_appears_late_still_has_its_backlog_delivered(broker, tmp_path):
    state = tmp_path / "state"
    async with MqttOutputRig(tmp_path, free_port()) as box:
        missed = await minutes(box, 4)
        box.publish(alarm(1))
    state.rename(tmp_path / "unmounted")
    state.touch()
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        await box.connected()
        await box.pass_time(1)
        state.unlink()
        (tmp_path / "unmounted").rename(state)
        await box.pass_time(store.RETRY_S)
        await box.reconfigure(box.config)  # as the gateway does when it takes over what was found
        await until(lambda: backlog(client) == [one.seq for one in missed] and client.payloads("edge/t/events"))


@on_loop
async def test_a_disk_that_is_mounted_over_the_folder_is_used_and_gets_what_was_recorded_meanwhile(offline, tmp_path):
    state = tmp_path / "state"
    async with offline() as box:
        readings = await minutes(box, 4)
        box.publish(alarm(1))
        box.store.save_state(b"weights")
    state.rename(tmp_path / "disk")
    async with offline() as box:
        readings += [*await minutes(box, 4), box.read()]
        box.store.save_state(b"a beginning")
        await box.pass_time(1)
        state.rename(tmp_path / "hidden")
        (tmp_path / "disk").rename(state)
        for _ in range(2):
            await box.pass_time(1)
        assert box.found == ([alarm(1)], b"weights")
    assert stored(box) == readings
    assert not (tmp_path / "hidden/history.db").exists()
    async with offline() as box:
        assert (box.store.state, box.health().pending) == (b"weights", len(readings) + 1)


@on_loop
async def test_a_folder_that_is_out_of_sight_for_a_moment_keeps_its_history(offline, tmp_path):
    state = tmp_path / "state"
    async with offline() as box:
        readings = await minutes(box, 2)
        state.rename(tmp_path / "away")
        state.touch()
        readings += await minutes(box, 2)
        state.unlink()
        (tmp_path / "away").rename(state)
        readings += await minutes(box, 2)
        assert not box.conditions[-1].active
    assert stored(box) == readings


@on_loop
async def test_a_disk_that_hangs_at_the_start_holds_up_nothing_and_is_taken_over_later(offline, monkeypatch):
    async with offline() as box:
        box.publish(alarm(1, "head.old"))
    lock, answers = disk.state_folder.lock, threading.Event()
    monkeypatch.setattr(disk.state_folder, "lock", lambda *arguments: answers.wait() and lock(*arguments))
    monkeypatch.setattr(store, "OPEN_S", 0)
    async with offline() as box:
        box.publish(alarm(2))
        await until(lambda: box.announced == [alarm(2)])
        answers.set()
        await box.pass_time(1)
        assert box.found == ([alarm(1, "head.old")], None)
    assert len(HistoryReader(box.store.folder).standing_alarms()) == 2


@on_loop
async def test_a_first_open_that_fails_once_costs_neither_alarms_nor_model_state(offline, monkeypatch):
    async with offline() as box:
        box.publish(alarm(1))
        box.store.save_state(b"weights")
    lock = disk.state_folder.lock

    def fail_once(*_):
        monkeypatch.setattr(disk.state_folder, "lock", lock)
        raise OSError("not yet")

    monkeypatch.setattr(disk.state_folder, "lock", fail_once)
    async with offline() as box:
        await box.pass_time(1)
        assert box.found == ([alarm(1)], b"weights")


@on_loop
async def test_unsent_events_that_are_gone_are_counted_and_no_longer_pending(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MOST_HELD_EVENTS", 2)
    broker.stop()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        for number in range(6):
            box.publish(alarm(number))
        await box.store.alarms_announced()
        await box.pass_time(120)
        run_sql(box, "DELETE FROM events WHERE serial = (SELECT min(serial) FROM events)")
        broker.start()
        await box.drained()
        assert box.health().dropped == 1


@on_loop
async def test_a_deleted_folder_is_made_again(offline):
    async with offline() as box:
        box.publish(alarm(1))
        await minutes(box, 2)
        shutil.rmtree(box.store.folder)
        readings = await minutes(box, 2)
    assert stored(box) == readings
    async with offline() as box:
        assert box.store.standing_alarms() == [alarm(1)]
