"""A simulated day through the real store and uplink to a real Mosquitto, on a clock that is handed in.

The load is 64 signals at 1 Hz from simulated machines: 16 devices of 4, with a forecast for 16 of them every 10 s,
and 50 kB of model state every 10 minutes. It works in /var/tmp, which must be a real disk for writes to count.
"""

import asyncio
import contextlib
import json
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.rigs.cli import Figures, add_scenarios, options, show
from benchmarks.rigs.process import resident_mib
from edge_agent.core.events import Forecast
from edge_agent.simulator.plants import machine
from edge_agent.store import store
from edge_agent.store.formats.database import size_on_disk
from edge_agent.store.reading.export import export
from edge_agent.store.reading.history import HistoryReader
from tests.support.rigs.mqtt_output import START, MqttOutputRig
from tests.support.servers.broker import Mosquitto

DEVICES, WIDTH = 16, 4
STEPS = np.arange(1, 11) * 60.0
process = psutil.Process()


def play(box: MqttOutputRig, values: np.ndarray, names: list[str]) -> Iterator[int]:
    random = np.random.default_rng(0)
    for second, row in enumerate(values):
        cells, jitter = row.tolist(), random.uniform(0, 0.003, DEVICES).tolist()
        for device in range(DEVICES):
            own = slice(device * WIDTH, (device + 1) * WIDTH)
            box.at = second + device * 0.02 + jitter[device]
            box.read(dict(zip(names[own], cells[own], strict=True)), f"device{device}")
            if second % 10 == 0:
                path, band = cells[own][0] + STEPS * random.normal(0, 0.003), STEPS * random.uniform(0.001, 0.004)
                value, low, high = ((path + side * band).round(2).tolist() for side in (0, -1, 1))
                arrays = {"horizon_s": STEPS.tolist(), "value": value, "low": low, "high": high}
                signal, now = f"device{device}.{names[own][0]}", START + timedelta(seconds=box.at)
                box.publish(
                    Forecast(signal=signal, time=now, model="builtin", outlook="safe", time_to_limit_s=None, **arrays)
                )
        if second % 600 == 0:
            box.store.save_state(random.bytes(50_000))
        yield second


async def with_broker(folder: Path, values: np.ndarray, names: list[str]) -> Figures:
    with Mosquitto(folder / "broker") as broker:
        before = process.io_counters().write_bytes
        async with MqttOutputRig(folder, broker.port) as box:
            await box.connected()
            for _ in play(box, values, names):
                # Simulated seconds are too short for the loop's timers.
                session = box.uplink.connection._session  # noqa: SLF001
                while box.uplink.connection.receipts():
                    await asyncio.sleep(0)
                    session.check(60, probe=False)
                await box.store.tick()
        written = process.io_counters().write_bytes - before
    started = time.perf_counter()
    with (folder / "out.csv").open("wb") as out:
        export(HistoryReader(box.store.folder), box.config, "readings", [], out)
    export_s, whole = time.perf_counter() - started, size_on_disk(box.store.folder)
    with contextlib.closing(sqlite3.connect(box.store.folder / "history.db")) as sql:
        (readings,) = sql.execute("SELECT sum(length(data)) FROM readings").fetchone()
    return {
        "file_bytes_a_sample": whole / values.size,
        "of_which_readings": readings / values.size,
        "written_mb_a_day": written / 1e6 * 86_400 / len(values),
        "export_s": export_s,
    }


async def outage(folder: Path, values: np.ndarray, names: list[str]) -> Figures:
    broker, rss = Mosquitto(folder / "broker"), []
    before = process.io_counters().write_bytes
    async with MqttOutputRig(folder, broker.port, 'keepalive = "60s"') as box:
        for second in play(box, values, names):
            await box.store.tick()
            if second % (len(values) // 24) == 0:
                rss.append(resident_mib())
        written, owed = process.io_counters().write_bytes - before, box.health().pending
        seen: dict[str, list[int]] = {}

        def count(_client: object, _data: object, message) -> None:
            seqs = [reading["seq"] for reading in json.loads(message.payload)]
            span = seen.setdefault(message.topic, [seqs[0], seqs[0]])
            if seqs == list(range(span[1], span[1] + len(seqs))):
                span[1] += len(seqs)

        with broker:
            broker.client("edge/t/backlog/+").paho.on_message = count
            await box.connected()
            started, peak = time.perf_counter(), 0.0
            while (arrived := sum(end - first for first, end in seen.values())) < owed:
                await asyncio.sleep(0.05)
                peak = max(peak, resident_mib())
                if time.perf_counter() - started > 60 + len(values) / 180:
                    break
            drain_s = time.perf_counter() - started
    return {
        "owed": owed,
        "arrived_in_order": arrived,
        "drain_s": drain_s,
        "growth_mib_after_first_24th": rss[-1] - rss[1],
        "growth_mib_draining": peak - rss[-1],
        "written_mb_a_day": written / 1e6 * 86_400 / len(values),
    }


def main() -> None:
    scenarios = {"with_broker": with_broker, "outage": outage}
    parser = options(__doc__, hours=24.0)
    add_scenarios(parser, scenarios)
    args = parser.parse_args()
    store.TICK_S = 1e6  # the simulated clock does the ticking
    seconds = round(args.hours * 3600)
    recordings = [machine.record(seed, args.hours) for seed in range(8)]
    values = np.hstack([recording.values for recording in recordings])[:seconds, : DEVICES * WIDTH].copy()
    names = [name for recording in recordings for name in recording.names]
    del recordings
    for name in args.scenarios:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            show(name, uvloop.run(scenarios[name](Path(folder), values, names)))
