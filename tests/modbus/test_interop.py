"""Against Modbus code that is not ours: a libmodbus slave, and mbpoll."""

import contextlib
import os
import re
import select
import subprocess
import threading
import tty
from pathlib import Path

import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_pty, serve_tcp
from tests.support.processes import free_port

DEVICE = """
[[device]]
name = "plc"
bus = "line"
unit = 7
poll = "100ms"
signal = [
    { name = "holding", reference = 40001, scale = 0.1 },
    { name = "input", reference = 30005, type = "float32", order = "CDAB" },
    { name = "coil", table = "coil", address = 9 },
    { name = "off", table = "coil", address = 8 },
    { name = "discrete", reference = 10003 },
    { name = "last", address = 15 },
    { name = "missing", address = 16 },
]
"""


@pytest.fixture(scope="module")
def slave_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("libmodbus") / "slave"
    subprocess.run(["cc", Path(__file__).with_name("libmodbus_slave.c"), "-lmodbus", "-o", program], check=True)
    return program


@contextlib.contextmanager
def null_modem():
    """Two serial ports, wired to each other."""
    (left, left_port), (right, right_port) = os.openpty(), os.openpty()
    tty.setraw(left_port)
    tty.setraw(right_port)
    stop = threading.Event()

    def carry():
        while not stop.is_set():
            for ready in select.select([left, right], [], [], 0.05)[0]:
                os.write(left + right - ready, os.read(ready, 4096))

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield os.ttyname(left_port), os.ttyname(right_port)
    finally:
        stop.set()
        thread.join()
        for fd in (left, left_port, right, right_port):
            os.close(fd)


@pytest.mark.parametrize("kind", ["rtu", "tcp"])
def test_the_daemon_reads_a_libmodbus_slave(kind, slave_program, broker, processes, tmp_path):
    port, client = free_port(), broker.client()
    with null_modem() as (ours, theirs):
        link = f'tcp = "127.0.0.1:{port}"' if kind == "tcp" else f'serial = "{ours}"\nbaud = 115200\nlisten = "0s"'
        config = tmp_path / "agent.toml"
        config.write_text(
            f'[gateway]\nname = "g"\n[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\n'
            f'[[bus]]\nname = "line"\n{link}\ntimeout = "2s"\n{DEVICE}'
        )
        with subprocess.Popen(
            [slave_program, kind, str(port) if kind == "tcp" else theirs], stdout=subprocess.PIPE
        ) as slave:
            try:
                assert slave.stdout.readline() == b"ready\n"
                processes.start("run", "--config", config)
                reading = client.wait("edge/g/readings/plc", lambda reading: list(reading["faults"]) == ["missing"])
            finally:
                slave.kill()
    expected = {"holding": -12.3, "input": 23.4, "coil": 1, "off": 0, "discrete": 1, "last": 0, "missing": None}
    assert reading["values"] == expected
    assert reading["faults"]["missing"].startswith("exception 2")


@pytest.mark.parametrize("kind", ["rtu", "tcp"])
@pytest.mark.parametrize(
    ("table", "expected"), [("4", ["234", "65535", "2"]), ("3", ["234", "65535", "2"]), ("0", ["0", "1", "0"])]
)
def test_mbpoll_reads_the_simulator(kind, table, expected):
    slaves = Slaves({3: {10: 234, 11: -1, 12: 2}}, kind)
    with serve_tcp(slaves) if kind == "tcp" else serve_pty(slaves) as link:
        where = ["-p", str(link.port), link.host] if kind == "tcp" else ["-m", "rtu", "-P", "none", link]
        words = ["mbpoll", "-1", "-0", "-o", "10", "-a", "3", "-t", table, "-r", "10", "-c", "3", *where]
        output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert re.findall(r"^\[\d+\]:\s+(\d+)", output, re.MULTILINE) == expected
