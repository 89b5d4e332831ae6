"""Start the parts, narrate until told to stop, and stop them in the reverse order."""

import asyncio
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from amqtt.client import MQTTClient

from edge_agent.core.errors import UserError
from edge_agent.simulator.demo import gateway
from edge_agent.simulator.demo.broker import broker_with_subscriber, free_port
from edge_agent.simulator.demo.narrator import Narrator
from edge_agent.simulator.demo.shift import SPEED, demo_shift
from edge_agent.simulator.plants.machine import LIMIT
from edge_agent.simulator.playback import Playback
from edge_agent.simulator.slaves import Slaves
from edge_agent.simulator.slaves_io import serve_pty

USUAL_MQTT_PORT, USUAL_WEB_PORT = 1883, 8080
TOPIC = f"edge/{gateway.NAME}/"
INTRODUCTION = """\
A simulated five-axis machine is cutting. Its bearing must stay under {limit} °C.
The real daemon reads it over Modbus RTU and forecasts with an ONNX model.
The machine runs {speed} times as fast as a real one; all times are on your clock.

  Live page  http://{host}:{web_port}/
  MQTT       mosquitto_sub -h {host} -p {mqtt_port} -t '{topic}#' -v
  To stop    Ctrl-C
"""


async def show(seconds: float | None, mqtt_port: int | None) -> int:
    """The exit code: 1 if the daemon ended by itself."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    port = free_port(mqtt_port) if mqtt_port is not None else free_port(USUAL_MQTT_PORT) or free_port(0)
    if port is None:
        raise UserError("--mqtt-port", f"port {mqtt_port} is in use or not allowed", "Give another, or leave it out")
    playback, cues = demo_shift()
    narrator = Narrator(playback, cues, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))

    with (
        tempfile.TemporaryDirectory(prefix="edge-agent-demo-") as name,
        serve_pty(Slaves(playback.units())) as terminal,
    ):
        folder = Path(name)
        async with broker_with_subscriber(port, f"{TOPIC}#") as subscriber:
            web_port = free_port(USUAL_WEB_PORT) or free_port(0) or USUAL_WEB_PORT
            config = gateway.write_config(folder, playback, terminal, port, web_port)
            facts = {"host": gateway.HOST, "web_port": web_port, "mqtt_port": port, "topic": TOPIC}
            print(INTRODUCTION.format(limit=LIMIT, speed=SPEED, **facts), flush=True)
            async with gateway.running(config, folder / "log") as daemon:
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
    opened = None
    while message := await subscriber.deliver_message():
        topic = message.topic.removeprefix(TOPIC)
        if opened is None and topic.startswith("readings/"):  # so that a slow start misses nothing
            playback.start()
            opened = time.monotonic()
        if topic.startswith(("readings/", "forecast/", "events")):
            try:
                lines = list(
                    narrator.hear(topic, json.loads(message.data), time.monotonic() - (opened or time.monotonic()))
                )
            except (ValueError, LookupError, TypeError):
                continue  # the viewer may publish anything to this broker
            for line in lines:
                print(line, flush=True)
