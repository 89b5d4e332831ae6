"""What a user would write: poll a control once a second, and publish each ten values as JSON.

python control_script.py URL BROKER_PORT ITEMS
"""

import asyncio
import json
import sys
import time
import urllib.request
from collections.abc import Sequence
from xml.etree import ElementTree

import paho.mqtt.client as paho

url, port, items = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
mqtt = paho.Client(paho.CallbackAPIVersion.VERSION2)
mqtt.connect("127.0.0.1", port)
mqtt.loop_start()


def publish(values: Sequence[float]) -> None:
    for first in range(0, items, 10):
        own = {f"s{n}": values[n] for n in range(first, first + 10)}
        mqtt.publish(f"edge/bench/readings/d{first}", json.dumps({"time": time.time(), "values": own}), qos=1)


def poll_mtconnect() -> None:
    while True:
        with urllib.request.urlopen(f"{url}/current") as reply:
            found = {each.get("name"): each.text for each in ElementTree.parse(reply).iter()}
        publish([float(found[f"s{n}"]) for n in range(items)])
        time.sleep(1 - time.time() % 1)


async def poll_opcua() -> None:
    from asyncua import Client, ua

    async with Client(url) as client:
        nodes = [client.get_node(ua.NodeId(f"s{n}", 2)) for n in range(items)]
        while True:
            publish(await client.read_values(nodes))
            await asyncio.sleep(1 - time.time() % 1)


if url.startswith("http"):
    poll_mtconnect()
else:
    asyncio.run(poll_opcua())
