"""Start the parts, narrate until told to stop, and stop them in the reverse order."""

import asyncio
import contextlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from amqtt.client import MQTTClient

from edge_agent.simulator.demo import gateway
from edge_agent.simulator.demo.broker import broker_with_subscriber
from edge_agent.simulator.demo.narrator import Narrator
from edge_agent.simulator.demo.ports import HOST, claim_port
from edge_agent.simulator.demo.shift import SPEED, demo_shift
from edge_agent.simulator.plants.machine import LIMIT
from edge_agent.simulator.playback import Playback
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_pty

USUAL_MQTT_PORT, USUAL_WEB_PORT = 1883, 8080
TOPIC = f"edge/{gateway.NAME}/"
INTRODUCTION = """\
A simulated five-axis machine is cutting. Its bearing must stay under {limit} °C.
The real daemon reads it over Modbus RTU and forecasts with an ONNX model.
The machine runs {speed} times as fast as a real one; all times are on your clock.

  Live page  http://{host}:{web_port}/
  MQTT       mosquitto_sub -h {host} -p {mqtt_port} -t '{topic}#' -v
  To stop    Ctrl-C

  time    spindle  measured         forecast (and its 90% band)  outlook\
"""


async def show(seconds: float | None, mqtt_port: int | None, web_port: int | None) -> int:
    """The exit code: 1 if the daemon ended by itself."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    playback, cues = demo_shift()
    narrator = Narrator(playback, cues, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))

    async with contextlib.AsyncExitStack() as parts:
        port = parts.enter_context(claim_port("--mqtt-port", mqtt_port, USUAL_MQTT_PORT))
        web_port = parts.enter_context(claim_port("--web-port", web_port, USUAL_WEB_PORT))
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="edge-agent-demo-")))
        terminal = parts.enter_context(serve_pty(Slaves(playback.units())))
        subscriber = await parts.enter_async_context(broker_with_subscriber(port, f"{TOPIC}#"))
        config = gateway.write_config(folder, playback, terminal, port, web_port)
        addresses = {"host": HOST, "web_port": web_port, "mqtt_port": port, "topic": TOPIC}
        print(INTRODUCTION.format(limit=LIMIT, speed=SPEED, **addresses), flush=True)
        daemon = await parts.enter_async_context(gateway.running(config, folder / "log"))

        story = asyncio.create_task(_narrate(subscriber, playback, narrator))
        endings = (story, asyncio.create_task(stop.wait()), asyncio.create_task(daemon.wait()))
        _, pending = await asyncio.wait(endings, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        if story not in pending:
            story.result()
        if daemon.returncode is not None and not stop.is_set():
            log = (folder / "log").read_text(encoding="utf-8", errors="replace")[-4000:]
            print(f"The daemon ended with code {daemon.returncode}. Its log:\n{log}", file=sys.stderr)
            return 1
    print("\nStopped. Next: `edge-agent scan` finds your own sensors; `edge-agent simulate` serves other plants.")
    return 0


async def _narrate(subscriber: MQTTClient, playback: Playback, narrator: Narrator) -> None:
    while message := await subscriber.deliver_message():
        topic = message.topic.removeprefix(TOPIC)
        if topic.startswith("readings/") and not playback.elapsed_s:  # so that a slow start misses nothing
            playback.start()
        # `status` is not JSON, and the viewer may publish anything to this broker.
        with contextlib.suppress(ValueError, LookupError, TypeError):
            for line in narrator.hear(topic, json.loads(message.data), playback.elapsed_s):
                print(line, flush=True)
