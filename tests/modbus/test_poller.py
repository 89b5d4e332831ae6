"""The poller on pseudo-terminals and sockets."""

import fcntl
import os
import socket
import threading
import time

import pytest
from serial import serialposix

from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core import faults
from edge_agent.core.errors import UserError
from edge_agent.modbus import master, poller
from edge_agent.modbus.port import open_port, stable_name
from edge_agent.simulator.servers.slave_faults import SlaveFaults
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_pty, serve_tcp
from tests.modbus.polling import polling, serial
from tests.modbus.rig import plant
from tests.support.processes import free_port, wait_for


@pytest.fixture(autouse=True)
def _reopen_soon(monkeypatch):
    monkeypatch.setattr(poller, "REOPEN_EVERY", 0.05)


def device(link):
    return plant(units=1, blocks=(0,), size=2, poll="20ms", bus=link)


def slaves(value, framing="rtu"):
    return Slaves({1: {0: value, 1: 0}}, framing)


@pytest.mark.parametrize("framing", ["rtu", "ascii"])
def test_over_a_serial_port(framing):
    keys = f'\nframing = "{framing}"\nparity = "even"'
    with serve_pty(slaves(7, framing)) as path, polling(device(serial(path) + keys)) as seen:
        seen.wait(r0=7)
        assert seen.poller.health().devices["u1"].online


@pytest.mark.parametrize("framing", ["tcp", "rtu", "ascii"])
def test_over_a_socket(framing):
    with (
        serve_tcp(slaves(7, framing)) as at,
        polling(device(f'tcp = "{at}"\nframing = "{framing}"\nlisten = "0s"')) as seen,
    ):
        seen.wait(r0=7)


def test_an_adapter_may_be_absent_unplugged_and_back_under_a_new_name(tmp_path):
    link = tmp_path / "by-id"
    with polling(device(serial(link))) as seen:
        seen.wait(r0=faults.BUS_DOWN)
        assert "there is no such port" in seen.problems[-1]
        for value in (1, 2):
            with serve_pty(slaves(value)) as path:
                link.symlink_to(path)
                seen.wait(r0=value)
                assert not seen.problems[-1]
                link.unlink()
            seen.wait(r0=faults.BUS_DOWN)
            assert not seen.poller.health().connected
            assert not seen.poller.stalled(time.monotonic() - 60)
        assert seen.poller.health().reopens == 1


def test_an_open_that_hangs_is_a_bus_fault(monkeypatch):
    freed, open_port = threading.Event(), poller.open_port
    monkeypatch.setattr(poller, "OPEN_HANGS_AFTER", 0.05)
    monkeypatch.setattr(poller, "open_port", lambda bus: freed.wait(60) and open_port(bus))
    with serve_pty(slaves(7)) as path, polling(device(serial(path))) as seen:
        seen.wait(r0=faults.BUS_DOWN)
        assert "hangs" in seen.problems[-1]
        freed.set()
        seen.wait(r0=7)
        assert not seen.problems[-1]


def test_a_server_may_go_and_come_back():
    port = free_port()
    with polling(device(f'tcp = "127.0.0.1:{port}"')) as seen:
        for value in (1, 2):
            seen.wait(r0=faults.BUS_DOWN)
            assert seen.problems[-1]
            with serve_tcp(slaves(value, "tcp"), port=port):
                seen.wait(r0=value)


def test_a_server_that_closes_an_idle_connection_raises_no_alarm():
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = f'tcp = "127.0.0.1:{server.getsockname()[1]}"\ntimeout = "30s"'
        with polling(device(link).replace("20ms", "1h")) as seen:
            with server.accept()[0] as client:
                client.sendall(client.recv(12)[:5] + b"\x07\x01\x03\x04\x00\x09\x00\x00")
            with server.accept()[0]:
                wait_for(lambda: seen.poller.health().reopens)
                assert seen.polls == [{"r0": 9, "r1": 0}]
                assert [bool(problem) for problem in seen.problems] == [False]


def test_a_port_that_goes_silent_is_reopened(monkeypatch):
    monkeypatch.setattr(master, "REOPEN_AFTER", 0.1)
    line = slaves(1)
    with serve_pty(line) as path, polling(device(serial(path).replace('"2s"', '"30ms"'))) as seen:
        seen.wait(r0=1)
        line.faults[1] = SlaveFaults(dead=True)
        wait_for(lambda: seen.poller.health().reopens)
        line.faults.clear()
        seen.wait(r0=1)


def test_a_failing_consumer_does_not_end_the_polling():
    with serve_pty(slaves(1)) as path, polling(device(serial(path)), on_poll=lambda: 1 / 0) as seen:
        wait_for(lambda: len(seen.polls) > 3)


def test_a_scheduler_that_stops_is_seen_as_stalled():
    with serve_pty(slaves(1)) as path, polling(device(serial(path))) as seen:
        seen.wait(r0=1)
        assert seen.poller.stalled(time.monotonic() + 3600)


def test_a_second_master_is_locked_out_until_the_first_stops():
    with serve_pty(slaves(1)) as path:
        first = polling(device(serial(path)))
        first.__enter__().wait(r0=1)
        with polling(device(serial(path))) as second:
            second.wait(r0=faults.BUS_DOWN)
            first.__exit__(None, None, None)
            assert f"(process {os.getpid()}) holds the port" in second.problems[0]
            second.wait(r0=1)


ENABLED, RTS_ON_SEND, RTS_AFTER_SEND, RX_DURING_TX, TERMINATE = 1, 2, 4, 16, 32  # from linux/serial.h


@pytest.mark.parametrize(
    ("board", "expected"),
    [
        (0, ENABLED | RTS_ON_SEND),
        (RTS_AFTER_SEND, ENABLED | RTS_AFTER_SEND),
        (ENABLED | RTS_AFTER_SEND | RX_DURING_TX | TERMINATE, ENABLED | RTS_AFTER_SEND | RX_DURING_TX | TERMINATE),
    ],
)
def test_rs485_mode_keeps_what_the_board_has_set(board, expected, monkeypatch):
    driver, ioctl = [board, 3, 5], fcntl.ioctl

    def uart(fd, request, settings=0, *rest):
        if request == serialposix.TIOCGRS485:
            settings[0], settings[1], settings[2] = driver
        elif request == serialposix.TIOCSRS485:
            driver[:] = settings[:3]
        else:
            return ioctl(fd, request, settings, *rest)
        return 0

    monkeypatch.setattr("edge_agent.modbus.port.is_pseudo_terminal", lambda _: False)
    with serve_pty(slaves(1)) as path:
        bus = ModbusBus(name="line", serial=path, rs485=True)
        with pytest.raises(UserError, match="refuses 19200 8N1 in RS485 mode"):
            open_port(bus)
        monkeypatch.setattr(fcntl, "ioctl", uart)
        open_port(bus).close()
    assert driver == [expected, 3, 5]


def test_the_by_id_link_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.modbus.port.BY_ID", tmp_path / "by-id")
    (tmp_path / "by-id").mkdir()
    (link := tmp_path / "by-id" / "usb-FTDI").symlink_to(tmp_path / "ttyUSB0")
    assert stable_name(tmp_path / "ttyUSB0") == link
    assert stable_name(link) is None
