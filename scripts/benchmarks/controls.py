"""A control read once a second: the daemon's CPU and memory, beside a script that neither stores nor checks.

Ten signals make a device. The two run at the same time, against one server and one broker.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rigs.cli import add_scenarios, options, show
from benchmarks.rigs.process import cpu_s, daemon, resident_mib
from tests.support.processes import wait_for
from tests.support.servers.broker import Mosquitto
from tests.support.servers.controls import Agent, Plc, machine, observation, streams

SCRIPT = Path(__file__).parent / "rigs/control_script.py"


@contextlib.contextmanager
def mtconnect(items: int) -> Iterator[tuple[str, str, str]]:
    """Yields its address, the keys of its bus, and those of signal number {}."""
    samples = "".join(observation("Load", f"s{n}", 40 + n / 8, n) for n in range(items))
    with Agent(streams(machine("mill", samples))) as agent:
        yield agent.url, f'mtconnect = "{agent.url}"', 'item = "s{}"'


@contextlib.contextmanager
def opcua(items: int) -> Iterator[tuple[str, str, str]]:
    with Plc() as plc:
        for n in range(items):
            plc.set(f"s{n}", 40 + n / 8)
        yield plc.url, f'opcua = "{plc.url}"\nsecurity = "none"', 'node = "ns=2;s=s{}"'


def config(broker_port: int, bus: str, signal: str, items: int) -> str:
    text = f'gateway.name = "agent"\nmqtt.port = {broker_port}\n[[bus]]\nname = "control"\n{bus}\n'
    for first in range(0, items, 10):
        own = ", ".join(f'{{ name = "s{n}", {signal.format(n)} }}' for n in range(first, first + 10))
        text += f'[[device]]\nname = "d{first}"\nbus = "control"\nsignal = [{own}]\n'
    return text


def measure(protocol: str, items: int, seconds: float) -> dict[str, float]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Mosquitto(folder / "broker"))
        url, bus, signal = stack.enter_context(SERVERS[protocol](items))
        (folder / "agent.toml").write_text(config(broker.port, bus, signal, items))
        ours, theirs = (broker.client(f"edge/{name}/readings/d0") for name in ("agent", "bench"))
        gateway = stack.enter_context(daemon(folder / "agent.toml"))
        script = stack.enter_context(subprocess.Popen([sys.executable, SCRIPT, url, str(broker.port), str(items)]))
        stack.callback(script.kill)
        wait_for(lambda: len(ours.messages) > 3 and len(theirs.messages) > 3, "readings", 120)
        before = cpu_s(gateway.pid), cpu_s(script.pid)
        time.sleep(seconds)
        agent_s, script_s = cpu_s(gateway.pid) - before[0], cpu_s(script.pid) - before[1]
        assert all(each["values"]["s1"] == 40.125 for each in ours.payloads("#"))
        return {
            "ms_a_poll": 1000 * agent_s / seconds,
            "script_ms_a_poll": 1000 * script_s / seconds,
            "cpu_ratio": agent_s / script_s,
            "mib": resident_mib(gateway.pid),
            "script_mib": resident_mib(script.pid),
        }


SERVERS = {"mtconnect": mtconnect, "opcua": opcua}


def main() -> None:
    parser = options(__doc__, items=100, seconds=20.0)
    add_scenarios(parser, SERVERS)
    args = parser.parse_args()
    for protocol in args.scenarios:
        show(f"{protocol}, {args.items} items", measure(protocol, args.items, args.seconds))
