"""CPU to publish a reading at QoS 1: the uplink, with history and outbox on, against paho as a script uses it.

Usage: python scripts/bench_publish.py [DEVICES [SECONDS]]
Each device gives eight values ten times a second. 60 s cover a few of the store's batches.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import paho.mqtt.client as paho
import structlog
import uvloop

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.broker import Mosquitto
from tests.support.uplink import Box

DEVICES = int(sys.argv[1]) if sys.argv[1:] else 32
SECONDS = int(sys.argv[2]) if sys.argv[2:] else 60


async def cpu_us(publish: Callable[[dict[str, float], str], object]) -> float:
    rows = [{f"r{n}": round(random.gauss(50, 1), 1) for n in range(8)} for _ in range(997)]
    due, before = time.monotonic(), time.process_time()
    for cycle in range(10 * SECONDS):
        for device in range(DEVICES):
            publish(rows[(cycle * DEVICES + device) % len(rows)], f"u{device}")
            await asyncio.sleep(0)
        due += 0.1
        await asyncio.sleep(due - time.monotonic())
    return (time.process_time() - before) * 1e6 / (10 * SECONDS * DEVICES)


async def compare(folder: Path, port: int) -> None:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port)
    client.loop_start()
    usual = await cpu_us(lambda values, device: client.publish(device, json.dumps({"values": values}), qos=1))
    client.disconnect()
    client.loop_stop()
    async with Box(folder, port) as box:
        await box.connected()
        ours = await cpu_us(box.read)
        await box.drained()
    print(f"CPU a reading: paho {usual:.0f} us, uplink {ours:.0f} us, ratio {ours / usual:.2f}")


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch, "broker")) as broker:
        uvloop.run(compare(Path(scratch), broker.port))
