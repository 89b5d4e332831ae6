"""Who is polled when, and what is said when the bus itself is in trouble."""

import itertools

import pytest

from edge_agent.core import faults
from edge_agent.modbus.framing import Rtu
from edge_agent.modbus.pdu import Read
from edge_agent.simulator.servers.slave_faults import SlaveFaults
from tests.modbus.rig import Rig, plant

DEAD = SlaveFaults(dead=True)


def good(polls):
    return sum(not poll.faults for poll in polls)


def test_polls_keep_their_periods_without_drift():
    rig = Rig(plant(units=2, blocks=(0,)).replace('poll = "500ms"', 'poll = "130ms"', 1))
    rig.run(2)
    devices = [poll.device for poll in rig.run(65)]
    assert (devices.count("u1"), devices.count("u2")) == (500, 130)
    assert rig.health("u1").missed_polls == 0


def test_an_overloaded_bus_is_shared_evenly_and_kept_full():
    rig = Rig(plant(units=8, blocks=(0,), poll="20ms"))
    rig.run(2)
    rig.health()
    devices = [poll.device for poll in rig.run(5)]
    counts = [devices.count(f"u{unit}") for unit in range(1, 9)]
    assert max(counts) - min(counts) <= 1
    assert len(devices) == pytest.approx(5 / (36 * 10 / 19200 + 0.001), abs=1)
    assert rig.slaves.short_gaps == 0
    assert rig.health().load > 0.9 and rig.health("u1").missed_polls > 0


def test_dead_units_are_backed_off_and_come_back():
    rig = Rig(plant(units=16, blocks=(0,), poll="200ms"))
    rig.run(3)
    before = good(rig.run(10))
    rig.slaves.faults = dict.fromkeys((3, 7, 11, 15), DEAD)
    rig.run(20)
    polls = rig.run(20)
    assert good(polls) / 2 > 0.9 * before
    assert {poll.faults["r0"] for poll in polls if poll.device == "u3"} == {faults.NO_REPLY}
    rig.slaves.faults.clear()
    assert {poll.device for poll in rig.run(11.5) if not poll.faults} == set(rig.config.devices)
    assert not any(bool(problem) for problem in rig.problems)


def test_the_timeout_allows_for_the_frames_time_on_the_wire():
    rig = Rig(plant(units=1, blocks=(0,), size=100, poll="5s", bus='serial = "/x"\nbaud = 1200\ntimeout = "20ms"'))
    assert good(rig.run(20)) == 4
    assert rig.health("u1").timeouts == 0


def test_a_long_reply_in_slow_pieces_is_waited_for():
    rig = Rig(plant(units=1, blocks=(0,), size=125, poll="1s"))
    rig.slaves.faults[1] = SlaveFaults(split=True)
    assert good(rig.run(6)) == 5


def test_a_slow_device_has_its_own_timeout_and_pause():
    text = plant(units=2, blocks=(0,), poll="2s").replace("unit = 1", 'unit = 1\ntimeout = "700ms"\npause = "40ms"')
    rig = Rig(text)
    rig.slaves.faults[1] = SlaveFaults(late=0.6)
    rig.run(9)
    assert min(rig.shares(10).values()) == 1
    assert rig.health("u1").latency_ms == pytest.approx(601)
    (slow, _), (following, _) = rig.sent[-2:]
    assert following - slow == pytest.approx(0.601 + 32.5 * 10 / 19200 + 0.04)


def test_a_read_that_is_never_answered_starves_no_other():
    rig = Rig(plant(units=1))
    receive = rig.wire.receive
    rig.wire.receive = lambda frame, at: None if frame[3] <= 7 < frame[3] + frame[5] else receive(frame, at)
    last = rig.run(10)[-1]
    assert last.values["r7"] is None and last.values["r200"] is not None
    assert rig.run(30)[-1].faults == {"r7": faults.NO_REPLY}


@pytest.mark.parametrize("code", [10, 11])
def test_a_gateways_exception_faults_the_unit_and_not_the_link(code):
    rig = Rig(plant(units=2, bus='tcp = "gateway:502"'))
    rig.run(1)
    rig.slaves.faults = dict.fromkeys((1, 2), SlaveFaults(exception=code))
    rig.run(30)
    asked = rig.slaves.requests[1]
    assert {poll.faults["r0"] for poll in rig.run(20)} == {faults.GATEWAY_NO_REPLY}
    assert rig.slaves.requests[1] - asked == 2
    assert not rig.master.wants_reopen and not rig.problems[-1] and not rig.health("u1").online


@pytest.mark.parametrize("dead", [1, 2])
def test_a_gateway_that_hangs_up_on_a_dead_unit_still_serves_the_others(dead):
    rig = Rig(plant(units=3, bus='tcp = "gateway:502"'))
    rig.run(2)
    rig.hangs_up_on = {dead}
    assert {(poll.device, poll.faults["r0"]) for poll in rig.run(60) if poll.faults} == {(f"u{dead}", faults.NO_REPLY)}
    rig.hangs_up_on = {1, 2, 3}
    rig.run(15)
    assert {poll.faults["r0"] for poll in rig.run(20)} == {faults.BUS_DOWN}
    rig.hangs_up_on = {dead}
    rig.run(5)
    assert sorted(rig.shares(20).values()) == pytest.approx([0, 1, 1], abs=0.03)
    assert [bool(problem) for problem in rig.problems] == [False, True, False]
    assert not rig.wrong


@pytest.mark.parametrize("other_poll", ["500ms", "10m"])
def test_a_silent_bus_is_one_alarm_and_is_reopened(other_poll):
    rig = Rig(plant(units=3).replace('unit = 3\npoll = "500ms"', f'unit = 3\npoll = "{other_poll}"'))
    rig.run(3)
    rig.slaves.faults = dict.fromkeys((1, 2, 3), DEAD)
    reasons = [poll.faults["r0"] for poll in rig.run(6) if poll.device == "u1"]
    assert set(reasons[2:]) == {faults.BUS_DOWN}
    assert not rig.master.wants_reopen
    while not rig.master.wants_reopen:
        rig.run(0.1)
        assert rig.at < 25
    rig.slaves.faults.clear()
    rig.master.closed(rig.at)
    rig.master.opened(rig.at)
    assert faults.NO_REPLY not in {poll.faults.get("r0") for poll in rig.run(12)}
    assert [bool(problem) for problem in rig.problems] == [False, True, False]


def test_a_lone_dead_device_is_its_own_fault():
    rig = Rig(plant(units=1))
    rig.slaves.faults[1] = DEAD
    assert {poll.faults["r0"] for poll in rig.run(10)} == {faults.NO_REPLY}
    assert [bool(problem) for problem in rig.problems] == [False]


def test_a_server_that_accepts_and_soon_closes_is_one_alarm():
    rig = Rig(plant(units=1, bus='tcp = "plc:502"'))
    rig.slaves.faults[1] = DEAD
    for _ in range(10):
        rig.master.closed(rig.at, "the link was lost")
        rig.run(1)
        rig.master.opened(rig.at)
        rig.run(1)
    assert [bool(problem) for problem in rig.problems] == [True]
    assert rig.run(20)[-1].faults["r0"] == faults.NO_REPLY


def test_with_no_port_every_poll_says_so():
    rig = Rig(plant(units=2))
    rig.run(3.1)
    rig.master.closed(rig.at, "unplugged")
    sent = len(rig.sent)
    assert [poll.faults["r0"] for poll in rig.run(5)] == [faults.BUS_DOWN] * 20
    assert len(rig.sent) == sent and rig.health().problem == "unplugged"


@pytest.mark.parametrize(
    ("traffic", "said"),
    [(Rtu().wrap(9, Read(9, 3, 0, 8).pdu), "another master"), (bytes(range(200, 230)), "makes no sense")],
)
def test_it_listens_first_and_does_not_talk_over_another_master(traffic, said):
    rig = Rig(plant(units=2))
    for second in range(20):
        rig.inject(traffic, after=second + 0.9)
    assert {poll.faults["r0"] for poll in rig.run(20)} == {faults.BUS_DOWN}
    assert not rig.sent
    assert said in rig.problems[-1]
    assert not rig.run(5)[-1].faults
    assert not rig.problems[-1]


def test_a_master_with_a_long_period_is_waited_out_from_its_second_round():
    rig = Rig(plant(units=2))
    for second in range(5, 120, 10):
        rig.inject(Rtu().wrap(9, Read(9, 3, 0, 8).pdu), after=second + 0.15)
    rig.run(120)
    assert rig.sent[-1][0] < 15.2
    assert not rig.run(15)[-1].faults
    assert [bool(problem) for problem in rig.problems] == [False, True, False, True, False]


def test_a_master_that_joins_later_is_given_way_and_its_reply_is_not_ours():
    rig = Rig(plant(units=1))
    rig.run(3)
    rig.slaves.faults[1] = DEAD
    rig.run_until_request()
    rig.slaves.faults.clear()
    theirs, sent = Read(1, 3, 500, 8), len(rig.sent)
    rig.inject(Rtu().wrap(1, theirs.pdu) + Rtu().wrap(1, rig.slaves.answer(1, theirs.pdu, SlaveFaults())), after=0.02)
    rig.run(2.9)
    assert len(rig.sent) == sent and rig.problems[-1]
    assert not rig.run(2)[-1].faults
    assert not rig.wrong


def test_a_line_that_is_never_silent_is_reported():
    rig = Rig(plant(units=1))
    rig.run(3)
    for step in itertools.takewhile(lambda step: step < 4, itertools.count(0, 0.001)):
        rig.inject(b"\xff\xff", after=step)
    assert rig.run(4)[-1].faults["r0"] == faults.BUS_DOWN
    assert not rig.run(6)[-1].faults


@pytest.mark.parametrize("poll", ["20ms", "5s"])
def test_a_device_is_read_again_ahead_of_the_others_and_off_its_schedule(poll):
    rig = Rig(plant(units=8, poll=poll))
    rig.run(5)
    rig.on_poll = lambda poll: poll.device == "u3" and rig.read_again("u3")
    polls = rig.run(10)
    first, *_, last = (each for each in polls[1:] if each.device == "u3")
    rounds = [each for each in polls if first.at <= each.at <= last.at]
    again = next(each for each in rounds[1:] if each.device == "u3")
    assert again.at - first.at < 0.07  # the read under way, and its own two
    counts = [sum(each.device == name for each in polls) for name in ("u3", "u8")]
    assert counts[0] == pytest.approx(3 * counts[1], abs=3)
    assert not rig.wrong and (poll == "20ms" or counts == [6, 2])
