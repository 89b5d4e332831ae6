import shutil

import pytest

from edge_agent.store import store
from edge_agent.store.history import History
from edge_agent.store.journal import JOURNAL
from tests.support.processes import free_port
from tests.support.uplink import Box, backlog, on_loop, until


@pytest.fixture(autouse=True)
def only_the_test_ticks(monkeypatch):
    monkeypatch.setattr(store, "TICK_S", 1000)


def stored(folder):
    return [reading.seq for reading in History(folder / "state").readings()]


async def seconds(box, count):
    seqs = []
    for _ in range(count):
        seqs.append(box.read().seq)
        await box.pass_time(1)
    return seqs


async def first_hour(box):
    seqs = [box.read().seq]
    await until(lambda: box.store.outbox.count)
    await box.pass_time(store.LONG_OUTAGE_S)
    return seqs


@pytest.mark.parametrize(
    ("damage", "lost"),
    [(lambda data: data, 0), (lambda data: data[:-3], 1), (lambda data: data + bytes(500), 0)],
    ids=["killed", "torn", "padded"],
)
@on_loop
async def test_a_long_outage_spares_the_database_and_a_kill_still_loses_nothing(broker, tmp_path, damage, lost):
    killed = tmp_path / "killed"
    async with Box(tmp_path, free_port()) as box:
        committed = await first_hour(box)
        seqs = committed + await seconds(box, 5)
        assert stored(tmp_path) == committed
        shutil.copytree(box.store.folder, killed / "state")
        await box.store.flush()
        assert stored(tmp_path) == seqs
        assert not (box.store.folder / JOURNAL).stat().st_size
    journal, kept = killed / "state" / JOURNAL, seqs[: len(seqs) - lost]
    journal.write_bytes(damage(journal.read_bytes()))
    client = broker.client()
    async with Box(killed, broker.port) as box:
        await box.drained()
        assert box.store.dropped == 0
    await until(lambda: backlog(client) == kept)
    assert stored(killed) == kept


@on_loop
async def test_a_broker_that_returns_gets_what_only_the_journal_holds(broker, tmp_path):
    client = broker.client()
    broker.stop()
    async with Box(tmp_path, broker.port) as box:
        seqs = await first_hour(box) + await seconds(box, 130)
        broker.start()
        await until(lambda: backlog(client) == seqs)
    assert stored(tmp_path) == seqs


@on_loop
async def test_a_journal_beside_another_database_is_ignored(tmp_path):
    async with Box(tmp_path, free_port()) as box:
        await first_hour(box)
        await seconds(box, 3)
        (tmp_path / "other/state").mkdir(parents=True)
        shutil.copy(box.store.folder / JOURNAL, tmp_path / "other/state")
    async with Box(tmp_path / "other", free_port()) as box:
        assert box.uplink.health().pending == 0
    assert not stored(tmp_path / "other")


@on_loop
async def test_the_database_takes_what_the_journal_cannot(tmp_path):
    async with Box(tmp_path, free_port()) as box:
        seqs = await first_hour(box)
        (box.store.folder / JOURNAL).symlink_to(tmp_path / "absent/file")
        seqs += await seconds(box, 2)
        assert stored(tmp_path) == seqs
