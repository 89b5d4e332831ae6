"""Against a server that shares no code with asyncua."""

import hashlib
import os
import signal
import ssl
import subprocess
from pathlib import Path

import pytest

from edge_agent.cli.main import main
from tests.support.processes import free_port, wait_for
from tests.support.servers.controls import Polled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_the_first_connection_a_hang_and_a_restart(tmp_path, processes, capsys):
    subprocess.run(["npm", "install", "--prefix", tmp_path, "--ignore-scripts", "node-opcua@latest"], check=True)
    port, environment = free_port(), os.environ | {"NODE_PATH": str(tmp_path / "node_modules")}

    def start():
        agent = ["node", Path(__file__).with_name("node_opcua_server.js")]
        server = processes.start(port, tmp_path, agent=agent, env=environment)
        wait_for(lambda: "serving" in server.log.read_text(), "node-opcua", 120)
        return server

    def scan(*words):
        code = main(["scan", "--opcua", f"opc.tcp://127.0.0.1:{port}", "--certificates", str(tmp_path), *words])
        return capsys.readouterr()[bool(code)]

    server = start()
    shown = hashlib.sha1(ssl.PEM_cert_to_DER_cert((tmp_path / "pki/own/certs/certificate.pem").read_text())).hexdigest()
    assert shown in scan()
    trust = "--server-thumbprint", shown
    assert "Trust the gateway's certificate on the server" in scan(*trust)
    server.kill()
    server.wait()
    [rejected] = (tmp_path / "pki/rejected").iterdir()
    rejected.rename(tmp_path / "pki/trusted/certs" / rejected.name)
    server = start()
    assert "Give a username and password" in scan(*trust)
    (tmp_path / "password").write_text("secret\n")
    config = scan(*trust, "--username", "reader", "--password-file", str(tmp_path / "password"), "--timeout", "2s")
    assert 'units = "°C"' in config and "EURange" not in config

    with Polled(config.replace('"1s"', '"100ms"').replace("# { name", "{ name")) as seen:
        seen.until(Load=41.3, Bearing=55.5, Tool49=49, Worn="UncertainSensorNotAccurate")
        server.send_signal(signal.SIGSTOP)
        seen.problem("no reply in 2 s")
        server.send_signal(signal.SIGCONT)
        seen.recovered()
        server.kill()
        seen.until(Load="bus down")
        start()
        seen.recovered()
        assert seen.next("plc")["Load"] == 41.3
