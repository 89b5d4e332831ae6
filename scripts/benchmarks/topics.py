"""A flood of topic messages: what each costs, and how long a polled limit takes to alarm meanwhile.

Each signal has a topic of its own, and ten make a device. The polled signal is read twice a second.
"""

import socket
import socketserver
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.rigs.cli import options
from benchmarks.rigs.gateway import add_agent
from benchmarks.rigs.process import cpu_s, daemon, resident_mib
from tests.support.processes import wait_for
from tests.support.servers.broker import Mosquitto

CONNECT = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01f"
SLICES = 200  # a second's messages are sent in so many parts


class Slave(socketserver.BaseRequestHandler):
    value = 40

    def handle(self) -> None:
        while request := self.request.recv(12):
            self.request.sendall(request[:4] + b"\0\5" + request[6:8] + b"\2" + Slave.value.to_bytes(2))


def config(broker_port: int, slave_port: int, signals: int) -> str:
    text = f'gateway.name = "bench"\nmqtt.port = {broker_port}\n'
    text += f'bus = [{{ name = "line", tcp = "127.0.0.1:{slave_port}" }}]\n'
    text += '[[device]]\nname = "head"\nbus = "line"\nunit = 1\npoll = "500ms"\n'
    text += 'signal = [{ name = "t", address = 0, units = "°C", high = 70 }]\n'
    for first in range(0, signals, 10):
        own = ", ".join(f'{{ name = "s{n}", topic = "in/{n}" }}' for n in range(first, first + 10))
        text += f'[[device]]\nname = "d{first}"\nsignal = [{own}]\n'
    return text


def flood(port: int, signals: int, rate: int, done: threading.Event) -> None:
    """The packets are made beforehand, so that the sender takes little CPU from the daemon."""
    topics = [b"in/%d" % (n % signals) for n in range(signals * rate)]
    bodies = [len(topic).to_bytes(2) + topic + b'{"value": 41.5}' for topic in topics]
    packets = [bytes([0x30, len(body)]) + body for body in bodies]
    size = -(-len(packets) // SLICES)
    slices = [b"".join(packets[n * size : (n + 1) * size]) for n in range(SLICES)]
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(CONNECT)
        due = time.monotonic()
        while not done.is_set():
            for part in slices:
                link.sendall(part)
                due += 1 / SLICES
                time.sleep(max(due - time.monotonic(), 0))


def main() -> None:
    parser = options(__doc__, signals=5000, rate=1, seconds=10.0)
    add_agent(parser)
    args = parser.parse_args()
    slave, done = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Slave), threading.Event()
    slave.daemon_threads = True
    threading.Thread(target=slave.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder, "broker")) as broker:
        file, readings = Path(folder, "agent.toml"), broker.client("edge/bench/readings/d0")
        events = broker.client("edge/bench/events")
        file.write_text(config(broker.port, slave.server_address[1], args.signals))
        with daemon(file, args.agent) as gateway:
            sender = threading.Thread(target=flood, args=(broker.port, args.signals, args.rate, done), daemon=True)
            sender.start()
            wait_for(lambda: len(readings.messages) > 2, "readings", 120)
            before = cpu_s(gateway.pid)
            time.sleep(args.seconds)
            share, mib = (cpu_s(gateway.pid) - before) / args.seconds, resident_mib(gateway.pid)
            Slave.value, began = 90, time.monotonic()
            events.wait("#", lambda event: event["kind"] == "overheat")
            took_s = time.monotonic() - began
            done.set()
            sender.join()
    messages = args.signals * args.rate
    print(f"{messages} messages a second: {share:.0%} of a core, {1e6 * share / messages:.0f} us each, {mib:.0f} MiB")
    print(f"A polled limit alarmed after {took_s:.2f} s")
