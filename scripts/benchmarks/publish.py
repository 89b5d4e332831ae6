"""CPU to publish a reading at QoS 1: the uplink, with history and outbox on, against paho as a script uses it.

Each device gives eight values ten times a second.
"""

import asyncio
import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import paho.mqtt.client as paho
import uvloop

from benchmarks.rigs.cli import options
from tests.support.rigs.mqtt_output import MqttOutputRig
from tests.support.servers.broker import Mosquitto


async def cpu_us(publish: Callable[[dict[str, float], str], object], devices: int, seconds: int) -> float:
    rows = [{f"r{n}": round(random.gauss(50, 1), 1) for n in range(8)} for _ in range(997)]
    due, before = time.monotonic(), time.process_time()
    for cycle in range(10 * seconds):
        for device in range(devices):
            publish(rows[(cycle * devices + device) % len(rows)], f"u{device}")
            await asyncio.sleep(0)
        due += 0.1
        await asyncio.sleep(due - time.monotonic())
    return (time.process_time() - before) * 1e6 / (10 * seconds * devices)


async def compare(folder: Path, port: int, *size: int) -> None:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port)
    client.loop_start()
    usual = await cpu_us(lambda values, device: client.publish(device, json.dumps({"values": values}), qos=1), *size)
    client.disconnect()
    client.loop_stop()
    async with MqttOutputRig(folder, port) as box:
        await box.connected()
        ours = await cpu_us(box.read, *size)
        await box.drained()
    print(f"CPU a reading: paho {usual:.0f} us, uplink {ours:.0f} us, ratio {ours / usual:.2f}")


def main() -> None:
    args = options(__doc__, devices=32, seconds=30).parse_args()
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch, "broker")) as broker:
        uvloop.run(compare(Path(scratch), broker.port, args.devices, args.seconds))
