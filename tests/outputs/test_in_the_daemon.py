"""All four outputs on the real daemon, from a slave's register to each client, and through a reload."""

import contextlib
import re
import signal
import subprocess
import urllib.request

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.outputs.plant import BEARING, ODD, PLANT
from tests.support.processes import AGENT, free_port, wait_for


def test_an_overheat_reaches_every_output_and_stands_through_a_reload(tmp_path, broker, processes):
    web, modbus, config, head = free_port(), free_port(), tmp_path / "agent.toml", {0: 60, 1: 9000}
    client = broker.client()

    def printed_map():
        printed = subprocess.run([*AGENT, "check", "--config", config], capture_output=True, text=True, check=True)
        return {name: int(address) for address, name in re.findall(r"(\d+)  (.+)  \(tag", printed.stdout)}

    def registers(address):
        words = f"mbpoll -0 -1 -t 3 -r {address + 2} -c 3 -p {modbus} 127.0.0.1".split()
        return re.findall(r"\]:\s+(\d+)", subprocess.run(words, capture_output=True, text=True).stdout)

    def metrics():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{web}/metrics") as reply:
            return reply.read().decode()
        return ""

    def overheats(address):
        found = registers(address)
        return found[:2] == ["720", "1"] and int(found[2]) & 1

    with serve_tcp(Slaves({1: head, 2: {0: 1}, 3: {0: 5}}, "tcp")) as slaves:
        text = f"""
[gateway]
name = "line"
[mqtt]
port = {broker.port}
[web]
listen = "127.0.0.1:{web}"
[home_assistant]
[sparkplug]
group = "plant"
[modbus_server]
listen = "127.0.0.1:{modbus}"
{PLANT.replace("127.0.0.1:1502", str(slaves))}"""
        config.write_text(text)
        addresses = printed_map()
        assert ODD in addresses
        daemon = processes.start("run", "--config", config)
        wait_for(lambda: registers(addresses[BEARING])[:2] == ["600", "1"])
        head[0] = 72
        wait_for(lambda: overheats(addresses[BEARING]))
        wait_for(lambda: 'alarm_active{source="head.bearing",kind="overheat"} 1' in metrics())
        client.wait("edge/line/home-assistant/+/state", lambda state: "ON" in state.values())
        wait_for(lambda: any(b"overheat" in one.payload for one in client.raw("spBv1.0/plant/NDATA/line")))

        newcomer = '[[device]]\nname = "new"\nbus = "chain"\nunit = 3\nsignal = [{ name = "x", address = 0 }]\n'
        config.write_text(text.replace("[[device]]", f"{newcomer}[[device]]", 1))
        daemon.send_signal(signal.SIGHUP)
        wait_for(lambda: 'value{signal="new.x",units=""} 5' in metrics())
        wait_for(lambda: overheats(addresses[BEARING]))
        wait_for(lambda: client.raw("spBv1.0/plant/DBIRTH/line/new"))
        client.wait("homeassistant/#", lambda entity: entity["name"] == "x")

        daemon.terminate()
        assert daemon.wait() == 0
    wait_for(lambda: len(client.raw("spBv1.0/plant/NDEATH/line")) >= 4)  # each time, its own and the will
    assert "an output" not in daemon.log.read_text() and "Traceback" not in daemon.log.read_text()
