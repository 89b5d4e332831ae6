import json
import random
import ssl
import time

import pytest

from edge_agent.cli.main import main
from edge_agent.sources.controls.mtconnect.client import LARGEST_REPLY
from edge_agent.sources.controls.mtconnect.documents import DocumentError, read_current
from edge_agent.sources.controls.opcua.credentials import create_certificate
from tests.support.processes import wait_for
from tests.support.servers.controls import Agent, Polled, machine, observation, streams

RPM = '{ name = "rpm", item = "Srpm" }'


def rpm(value, **more):
    return observation("RotaryVelocity", "Srpm", value, **more)


def turning(value, **more):
    return streams(machine("mill", rpm(value)), **more)


def device(signals=RPM, name="cnc", keys=""):
    return f'[[device]]\nname = "{name}"\nbus = "control"\npoll = "10ms"\n{keys}\nsignal = [{signals}]\n'


def polled(agent, *devices, path="", keys=""):
    bus = f'[[bus]]\nname = "control"\nmtconnect = "{agent.url}{path}"\n{keys}\n'
    return Polled(bus + "".join(devices or [device()]))


@pytest.fixture
def agent():
    with Agent(turning(1200)) as running:
        yield running


@pytest.mark.parametrize("version", ["1.1", "2.5"])
def test_items_by_name_and_id_however_old(agent, version):
    samples = rpm(1200) + observation("Load", "load", "UNAVAILABLE") + observation("PathPosition", "at", "1 -2.5 3")
    samples += observation("Load", "twice", 1) + observation("Load", "twice", 2, dataItemId="other")
    events = observation("Execution", "execution", "FEED_HOLD") + observation("ControllerMode", "mode", "UNAVAILABLE")
    agent.current = streams(machine("mill", samples, events), version=version)
    signals = f"""{RPM}, {{ name = "per_s", item = "Srpm_id", scale = 0.1 }}, {{ name = "load", item = "load" }},
        {{ name = "y", item = "at", index = 1 }}, {{ name = "w", item = "at", index = 3 }},
        {{ name = "xyz", item = "at" }}, {{ name = "typo", item = "srpm" }}, {{ name = "twice", item = "twice" }},
        {{ name = "running", item = "execution", states = {{ ACTIVE = 1, "*" = 0 }} }},
        {{ name = "auto", item = "mode", states = {{ AUTOMATIC = 1, "*" = 0 }} }}"""
    with polled(agent, device(signals)) as seen:
        assert seen.next() == {
            "rpm": 1200,
            "per_s": 120,
            "load": "UNAVAILABLE",
            "y": -2.5,
            "w": "it has no element 3",
            "xyz": "not a number",
            "typo": "the agent has no such data item",
            "twice": "several data items have this name: give the id",
            "running": 0,
            "auto": "UNAVAILABLE",
        }
    assert not seen.alarms
    assert len(agent.links) == 1


@pytest.mark.parametrize(
    ("history", "level"),
    [
        ("Normal", "NORMAL"),
        ("Fault:a Warning:b", "FAULT"),
        ("Fault:a Warning:b Normal:a", "WARNING"),
        ("Fault:a Warning:b Normal", "NORMAL"),
        ("Fault:a Unavailable", "UNAVAILABLE"),
        ("Unavailable Warning:a", "WARNING"),
    ],
)
def test_a_condition_is_its_worst_standing_level(history, level):
    steps = enumerate(step.partition(":") for step in history.split())
    conditions = [observation(tag, "system", "Too hot", n, nativeCode=code) for n, (tag, _, code) in steps]
    [found] = read_current(streams(machine("mill", conditions="".join(reversed(conditions)))).encode())
    assert found.values == {"system_id": level}


def test_machines_behind_one_agent_are_never_mixed_up(agent):
    agent.current = streams(machine("mill", rpm(1, dataItemId="m1")), machine("lathe", rpm(2, dataItemId="l1")))
    devices = [
        device(name="mill", keys='machine = "mill"'),
        device(name="lathe", keys='machine = "lathe-uuid"'),
        device(RPM + ', { name = "by_id", item = "l1" }'),
        device(name="typo", keys='machine = "lath"'),
    ]
    with polled(agent, *devices) as seen:
        assert (seen.next("mill"), seen.next("lathe")) == ({"rpm": 1}, {"rpm": 2})
        assert seen.next() == {"rpm": "several machines have this data item: give the device a machine", "by_id": 2}
        assert 'no machine "lath". Did you mean "lathe"?' in seen.problem()


def test_each_lost_machine_is_announced_and_its_last_values_are_not_believed(agent):
    def state(name, availability):
        return machine(name, rpm(900, sequence=5), observation("Availability", "avail", availability, 9))

    signals = RPM + ', { name = "on", item = "avail", states = { AVAILABLE = 1, UNAVAILABLE = 0 } }'
    agent.current = streams(state("mill", "UNAVAILABLE"), state("lathe", "AVAILABLE"))
    with polled(agent, *(device(signals, name, f'machine = "{name}"') for name in ("mill", "lathe"))) as seen:
        assert seen.next("mill") == {"rpm": "bus down: UNAVAILABLE", "on": 0}
        assert seen.next("lathe") == {"rpm": 900, "on": 1}
        assert seen.alarms == 1
        agent.current = streams(state("mill", "UNAVAILABLE"), state("lathe", "UNAVAILABLE"))
        seen.problem("has lost lathe")
        assert seen.alarms == 2
        agent.current = streams(state("mill", "AVAILABLE"), state("lathe", "AVAILABLE"))
        seen.recovered()


def test_an_adapter_that_never_sends_availability_is_read():
    later = rpm(900, sequence=50, timestamp="2016-05-03T00:00:00Z")
    [found] = read_current(streams(machine("mill", later, observation("Availability", "a", "UNAVAILABLE"))).encode())
    assert not found.lost


def test_a_restart_is_one_alarm(agent):
    with polled(agent) as seen:
        seen.until(rpm=1200)
        agent.stop()
        seen.until(rpm="bus down")
        seen.problem("Connection refused")
        agent.current = turning(300, instance=2)
        agent.start()
        seen.recovered()
        assert seen.next() == {"rpm": 300}
        assert seen.sources.health()["control"].reopens == 1
    assert seen.alarms == 1


def test_a_slow_poll_does_not_delay_the_recovery(agent):
    agent.current = "<html/>"
    with polled(agent, device().replace("10ms", "1h")) as seen:
        seen.problem()
        agent.current = turning(5)
        seen.recovered()
    assert seen.readings[-1] == ("cnc", {"rpm": 5})


def test_one_lost_poll_is_no_alarm_but_every_other_is_one(agent):
    script = iter([True] * 3 + [False] + [True] * 12 + [False, True] * 5)
    agent.current = lambda request: request.answer(turning(5)) if next(script, True) else request.answer("", 503)
    with polled(agent) as seen:
        wait_for(lambda: len(agent.paths) > 30)
    values = [reading["rpm"] for _, reading in seen.readings]
    assert values[:19] == [5] * 3 + ["no reply"] + [5] * 12 + ["no reply", 5, "bus down"]
    assert seen.alarms == 1 and not seen.conditions[-1].active


def test_a_jump_is_read_again_before_a_slow_poll(agent, monkeypatch):
    monkeypatch.setattr("edge_agent.sources.controls.polling.CONFIRM_JUMP_S", 0.01)
    seen = polled(agent, device().replace("10ms", "1h"))
    emit = seen.emit

    def doubt_the_first(name, values, faults):
        if not seen.readings:
            values["rpm"], faults["rpm"] = None, "jump, not yet confirmed"
        emit(name, values, faults)

    seen.emit = doubt_the_first
    with seen:
        wait_for(lambda: len(seen.readings) == 2)
    assert seen.readings[1] == ("cnc", {"rpm": 1200})


def raw(data, close=True):
    def reply(request):
        request.wfile.write(data)
        request.close_connection = close

    return reply


BODY = turning(7).encode()


@pytest.mark.parametrize(
    "reply",
    [
        raw(b"HTTP/1.0 200 OK\r\n\r\n\r\n" + BODY),
        raw(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)),
        raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY), False),
    ],
    ids=["http 1.0", "hangs up unannounced", "chunked"],
)
def test_each_way_of_ending_a_reply_loses_nothing(agent, reply):
    agent.current = reply
    with polled(agent, path="/my mill/current") as seen:
        wait_for(lambda: len(seen.readings) > 4)
    assert {reading["rpm"] for _, reading in seen.readings} == {7}
    assert set(agent.paths) == {"/my%20mill/current"}


def endless(pause, piece):
    def reply(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while True:
            request.wfile.write(piece)
            time.sleep(pause)

    return reply


ERROR = '<MTConnectError><Errors><Error errorCode="NO_DEVICE">No such\n device</Error></Errors></MTConnectError>'
BAD_REPLIES = {
    "has a DOCTYPE": turning("&e;").replace("?>", '?><!DOCTYPE d [<!ENTITY e "5">]>'),
    "is not sound XML": turning(5)[:-30],
    "is no MTConnectStreams document": "<html/>",
    "is an error (NO_DEVICE No such device)": lambda request: request.answer(ERROR, 404),
    "has HTTP status 302": lambda request: request.answer("", 302),
    "is not whole HTTP": raw(b"hello\r\n"),
    "is too large, over": endless(0, b" " * 2**16),
    "is too large": raw(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (LARGEST_REPLY + 1)),
    "no reply in": endless(0.02, b" "),
}


@pytest.mark.parametrize("words", BAD_REPLIES)
def test_a_bad_reply_gives_no_value_and_says_why(agent, words):
    agent.current = BAD_REPLIES[words]
    with polled(agent, keys='timeout = "200ms"' * (words == "no reply in")) as seen:
        seen.problem(words)
        agent.current = turning(6)
        seen.until(rpm=6)
    assert {reading["rpm"] for _, reading in seen.readings} == {"bus down", 6}


def test_a_damaged_document_is_read_or_refused():
    whole = streams(machine("m", rpm(5), observation("Availability", "a", "UNAVAILABLE"), observation("Fault", "f")))
    chance, refused = random.Random(0), 0
    for _ in range(2000):
        data = bytearray(whole.encode())
        data[chance.randrange(len(data))] = chance.choice(b'<>"&x9- \0\xff')
        try:
            read_current(bytes(data))
        except DocumentError:
            refused += 1
    assert 0 < refused < 2000


def test_https_needs_a_trusted_certificate(tmp_path):
    create_certificate(tmp_path / "cert.der", tmp_path / "key.pem")
    (tmp_path / "cert.pem").write_text(ssl.DER_cert_to_PEM_cert((tmp_path / "cert.der").read_bytes()))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with Agent(turning(5), tls) as agent:
        with polled(agent) as seen:
            seen.problem("its certificate was refused (self")
        with polled(agent, keys=f'ca_file = "{tmp_path}/cert.pem"') as seen:
            seen.problem("IP address mismatch")


def test_scan_prints_a_config_that_reads_what_it_found(agent, capsys):
    odd = 'a.b&#10;[x] "€"'
    agent.probe = f"""<MTConnectDevices xmlns="urn:mtconnect.org:MTConnectDevices:2.0"><Devices>
        <Agent name="Agent"><DataItems><DataItem id="up_id" category="SAMPLE"/></DataItems></Agent>
        <Device name="mill"><Components><Rotary><DataItems>
        <DataItem id="Srpm_id" name="Srpm" category="SAMPLE" type="ROTARY_VELOCITY" units="REVOLUTION/MINUTE"/>
        <DataItem id="odd" name='{odd}' category="SAMPLE" type="TEMPERATURE" units="CELSIUS"/>
        <DataItem id="program_id" name="program" category="EVENT" type="PROGRAM"/>
        <DataItem id="system_id" name="system" category="CONDITION" type="SYSTEM"/>
        </DataItems></Rotary></Components></Device></Devices></MTConnectDevices>"""
    samples = rpm(1200) + observation("Temperature", odd, 41.5, dataItemId="odd")
    mill = machine("mill", samples, observation("Program", "program", "O1\n[web]"), observation("Warning", "system"))
    agent.current = streams(machine("Agent", observation("Rate", "up", 1)), mill)
    assert main(["scan", "--mtconnect", agent.url]) == 0
    config = capsys.readouterr().out
    assert 'units = "°C"' in config and '# { name = "program"' in config and "Agent" not in config
    with Polled(config.replace('"1s"', '"10ms"')) as seen:
        assert seen.next("mill") == {"Srpm": 1200, "a_b_x": 41.5, "system": 1}
    assert main(["scan", "--mtconnect", agent.url, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["devices"][0]["signals"][0]["value"] == "1200"
