"""`scan` and `read`."""

import contextlib
import json
import os
import socket
import termios
import threading
import tomllib
import tty

import pytest

from edge_agent.cli.main import main
from edge_agent.config.load import build_config
from edge_agent.core.errors import UserError
from edge_agent.modbus import scan
from edge_agent.modbus.framing import Rtu
from edge_agent.modbus.pdu import Read
from edge_agent.simulator.servers import slaves_io
from edge_agent.simulator.servers.slave_faults import SlaveFaults, parse_faults
from edge_agent.simulator.servers.slaves import Slaves, Wire
from edge_agent.simulator.servers.slaves_io import serve_pty, serve_tcp
from tests.modbus.odd_devices import Gateway, mbap
from tests.modbus.polling import serial
from tests.modbus.rig import plant
from tests.support.processes import wait_for

PATIENT = ["--listen", "0s", "--timeout", "20s"]  # for lines where every request is answered
REGISTERS = {0: 0x41BB, 1: 0x3333, 2: -1}


def test_scan_prints_a_config_that_loads_and_mentions_echo(capsys, tmp_path):
    slaves = Slaves({1: REGISTERS, 2: {1: 5}, 3: {}})
    slaves.faults[1] = SlaveFaults(echo=True)
    with serve_pty(slaves) as path:
        assert main(["scan", "--serial", str(path), "--units", "1-3", *PATIENT]) == 0
    text = capsys.readouterr().out
    config = build_config(tomllib.loads(text), tmp_path / "agent.toml")
    assert [device.unit for device in config.device] == [1, 2, 3]
    assert config.signals["unit2.value"].location == ("input", 1)
    assert config.bus[0].serial == path and "echo" in text


def test_scan_over_tcp_takes_no_gateways_refusal_for_a_slave(capsys):
    slaves = Slaves(dict.fromkeys(range(1, 6), REGISTERS), "tcp")
    slaves.faults = {1: SlaveFaults(exception=11), 3: SlaveFaults(exception=10)}
    with serve_tcp(slaves) as at:
        assert main(["scan", "--tcp", str(at), "--units", "1-4,5", "--json", *PATIENT]) == 0
    assert json.loads(capsys.readouterr().out)["units"] == [2, 4, 5]


def test_scan_finds_the_baud_and_a_device_slower_than_its_timeout(capsys, monkeypatch):
    slaves, receive = Slaves({2: REGISTERS}), Wire.receive
    slaves.faults[2] = SlaveFaults(late=0.1)
    with (
        serve_pty(slaves) as path,
        open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOCTTY)) as port,
    ):

        def at_9600_only(wire, data, at):
            if termios.tcgetattr(port)[4] == termios.B9600:
                receive(wire, data, at)

        monkeypatch.setattr(Wire, "receive", at_9600_only)
        main(["scan", "--serial", str(path), "--units", "2", "--json", "--listen", "0s", "--timeout", "20ms"])
    found = json.loads(capsys.readouterr().out)
    assert (found["units"], found["baud"], found["parity"]) == ([2], 9600, "none")


def test_scan_says_what_to_try_when_nothing_answers(capsys, monkeypatch):
    monkeypatch.setattr(scan, "LINGER", 0)
    with serve_tcp(Slaves({}, "tcp")) as at:
        assert main(["scan", "--tcp", str(at), "--units", "1", "--json", "--timeout", "10ms", "--listen", "0s"]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out)["units"] == [] and "--units 1-247" in err


@pytest.mark.parametrize("exception", [True, False])
def test_scan_finds_units_beyond_absent_ones_behind_a_slow_gateway(exception, capsys, monkeypatch):
    monkeypatch.setattr(slaves_io, "Wire", lambda slaves: Gateway(slaves, wait=0.15, exception=exception))
    with serve_tcp(Slaves(dict.fromkeys((1, 4), REGISTERS), "tcp")) as at:
        main(["scan", "--tcp", str(at), "--framing", "tcp", "--units", "1-4", "--json", "--timeout", "50ms"])
    assert json.loads(capsys.readouterr().out)["units"] == [1, 4]


def test_scan_finds_a_server_that_answers_only_as_unit_255(capsys):
    slaves = Slaves({1: REGISTERS, 255: REGISTERS}, "tcp")
    slaves.faults[1] = SlaveFaults(exception=10)
    with serve_tcp(slaves) as at:
        assert main(["scan", "--tcp", str(at), "--framing", "tcp", "--units", "1", "--json", *PATIENT]) == 0
    assert json.loads(capsys.readouterr().out)["units"] == [255]


def test_the_simulator_answers_unit_255_as_its_first(capsys):
    with serve_tcp(Slaves({3: REGISTERS, 4: {}}, "tcp")) as at:
        assert main(["read", "--tcp", str(at), "--unit", "255", "--address", "0", *PATIENT]) == 0
    assert "23.4" in capsys.readouterr().out


def test_scan_and_read_name_a_quirk(capsys):
    def serve(server):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as link:  # it also hangs up after each reply
                    request = link.recv(12)
                    link.sendall(mbap(0, request[6], bytes((request[7], 2, 1, 195))))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=(server,), daemon=True).start()
        link = ["--tcp", f"127.0.0.1:{server.getsockname()[1]}", "--framing", "tcp", *PATIENT]
        assert main(["scan", *link, "--units", "1-3"]) == 0
        assert "Found units 1, 2, 3" in (text := capsys.readouterr().out) and "transaction id is 0" in text
        assert main(["read", *link, "--address", "0", "--count", "1"]) == 0
        assert " 451 " in (text := capsys.readouterr().out) and "transaction id is 0" in text
        server.shutdown(socket.SHUT_RDWR)


def test_read_shows_the_frames_and_every_type_and_order(capsys):
    with serve_pty(Slaves({1: REGISTERS})) as path:
        assert main(["read", "--serial", str(path), "--reference", "40001", *PATIENT]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["sent", "01", "03", "00", "00", "00", "02", "c4", "0b"] in lines
    assert ["0", "ABCD", "1102787379", "1102787379", "23.4"] in lines
    assert {line[1] for line in lines if len(line) == 5} >= {"ABCD", "CDAB", "BADC", "DCBA"}


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--address", "9"], 1, "no such register"),
        (["--address", "0", "--unit", "2", "--timeout", "10ms"], 1, "did not answer"),
        (["--address", "40001"], 2, "Write --reference 40001"),
        (["--address", "0", "--count", "126"], 2, "1 to 125"),
        (["--address", "0", "--baud", "7"], 2, "--baud"),
    ],
)
def test_read_explains_a_failure(words, code, said, capsys):
    with serve_pty(Slaves({1: REGISTERS})) as path:
        assert main(["read", "--serial", str(path), *PATIENT, *words]) == code
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("command", [["scan"], ["read", "--address", "0"]])
def test_they_do_not_talk_over_another_master(command, capsys):
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    stop = threading.Event()

    def other_master():
        while not stop.wait(0.02):
            os.write(ours, Rtu().wrap(1, Read(1, 3, 0, 1).pdu))

    thread = threading.Thread(target=other_master)
    thread.start()
    code = main([*command, "--serial", os.ttyname(theirs), "--listen", "20s"])
    stop.set()
    thread.join()
    assert code == 2 and "another master" in capsys.readouterr().err
    os.set_blocking(ours, False)
    with pytest.raises(BlockingIOError):
        os.read(ours, 1)
    os.close(ours)
    os.close(theirs)


def test_they_say_when_the_daemon_holds_the_port(broker, processes, tmp_path, capsys):
    slaves = Slaves({1: REGISTERS})
    with serve_pty(slaves) as path:
        config = tmp_path / "agent.toml"
        head = f'[gateway]\nname = "g"\n[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\n'
        config.write_text(head + plant(units=1, blocks=(0,), size=1, bus=serial(path)))
        daemon = processes.start("run", "--config", config)
        wait_for(lambda: slaves.requests)
        for command in (["scan"], ["read", "--address", "0"]):
            assert main([*command, "--serial", str(path)]) == 2
            assert f"the edge-agent daemon (process {daemon.pid}) holds the port" in capsys.readouterr().err


def test_faults_from_the_command_line():
    assert parse_faults("2:late=250ms,queued,holes=3+4") == (
        2,
        SlaveFaults(late=0.25, queued=True, holes=frozenset({3, 4})),
    )
    for text in ("2:lait=1s", "late=1s", "x:dead", "2:every=0"):
        with pytest.raises(UserError):
            parse_faults(text)
