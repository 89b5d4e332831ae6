"""An odd device is read where that is safe, is described where it is not, and costs its neighbours nothing."""

import random

import pytest

from edge_agent.core import faults
from edge_agent.modbus.framing import Rtu
from edge_agent.modbus.pdu import Read
from edge_agent.simulator.servers.slave_faults import SlaveFaults
from tests.modbus.odd_devices import READABLE, UNREADABLE, Gateway, mbap, with_quirk
from tests.modbus.rig import Rig, plant

LINKS = {"rtu": 'serial = "/dev/none"', "tcp": 'tcp = "plc:502"'}
TCP = LINKS["tcp"]


@pytest.mark.parametrize("name", READABLE)
@pytest.mark.parametrize(("blocks", "size"), [((0,), 1), ((0, 200), 8)])
def test_a_harmless_quirk_is_learned(name, blocks, size):
    rig = with_quirk(Rig(plant(2, blocks, size, "1s", LINKS[name[:3]])), 1, READABLE[name])
    reasons = {reason for poll in rig.run(4) for reason in poll.faults.values()}
    assert reasons <= faults.PASSING
    assert min(rig.shares(20).values()) >= 0.95
    assert not rig.wrong and not any(rig.problems)


@pytest.mark.parametrize("name", READABLE)
@pytest.mark.parametrize("seed", range(3))
def test_a_unit_with_a_quirk_gives_no_wrong_value_when_it_is_late_too(name, seed):
    chance = random.Random(f"{name}{seed}")
    text = plant(2, (0, 200), chance.choice([1, 2, 8]), bus=LINKS[name[:3]])
    rig = with_quirk(Rig(text), 1, READABLE[name])
    for _ in range(3):
        late = chance.choice([0.19, 0.25, 0.45, 0.85])
        # With no id to go by, replies that overtake each other cannot be told apart; those on a line stay in order.
        rig.wire._serial = True
        rig.slaves.faults[1] = SlaveFaults(late=late, every=chance.randint(2, 7), queued=chance.random() < 0.5)
        rig.run(5)
    rig.slaves.faults.clear()
    rig.run(15)
    assert min(rig.shares(5).values()) >= 0.9
    assert not rig.wrong


@pytest.mark.parametrize("name", UNREADABLE)
@pytest.mark.parametrize("size", [1, 8])
def test_any_other_quirk_is_named(name, size):
    reframe, said = UNREADABLE[name]
    rig = with_quirk(Rig(plant(2, (0,), size, "1s", LINKS[name[:3]])), 1, reframe)
    rig.run(10)
    assert rig.shares(30) == pytest.approx({"u1": 0, "u2": 1}, abs=0.04)
    reasons = [poll.faults["r0"] for poll in rig.run(20) if poll.device == "u1"]
    assert all(reason.startswith("odd reply: ") and said in reason for reason in reasons), set(reasons)
    assert not rig.wrong and not any(rig.problems)


@pytest.mark.parametrize(("asked", "answers_as"), [(1, 0), (1, 255), (255, 1)])
def test_a_lone_server_may_answer_under_its_own_id(asked, answers_as):
    text = plant(1, (0,), 1, bus=TCP).replace("unit = 1", f"unit = {asked}")
    rig = with_quirk(Rig(text, {asked: {0: 7}}), asked, lambda n, _, pdu: mbap(n, answers_as, pdu))
    assert rig.run(4)[-1].values == {"r0": 7}


@pytest.mark.parametrize("value", [0, 45, 5000])
def test_a_drives_reply_that_looks_like_a_request_is_no_other_master(value):
    rig = Rig(plant(2, (0,), 1), {1: {0: value}, 2: {0: 1}})
    with_quirk(rig, 1, READABLE["rtu two-byte count"]).run(4)
    rig.slaves.faults[1] = SlaveFaults(late=0.3, every=9)
    assert {poll.values["r0"] for poll in rig.run(20) if poll.device == "u1"} - {None} == {value}
    assert not any(rig.problems)


def test_another_masters_request_is_not_taken_for_a_drives_reply():
    rig = Rig(plant(1, (0,), 1))
    rig.run(3)
    rig.slaves.faults[1] = SlaveFaults(dead=True)
    rig.run_until_request()
    rig.inject(Rtu().wrap(1, Read(1, 3, 2, 1).pdu), after=0.02)
    rig.inject(Rtu().wrap(1, b"\3\2\0\7"), after=0.04)
    assert all(poll.faults for poll in rig.run(2))
    assert "another master" in rig.problems[-1]


def test_another_clients_replies_are_never_learned_as_a_quirk():
    rig = Rig(plant(1, (0,), 1, bus=TCP))
    rig.slaves.faults[1] = SlaveFaults(late=0.02)
    for _ in range(20):
        rig.run_until_request()
        rig.inject(mbap(0, 1, b"\3\2\xff\xff"), after=0.005)
    assert not rig.wrong and not any(poll.faults for poll in rig.polls)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("busy", [0.05, 0.3])
def test_a_busy_device_is_asked_again_while_the_others_are_served(link, busy):
    rig = Rig(plant(2, poll="2s", bus=LINKS[link]))
    rig.slaves.faults[1] = SlaveFaults(busy=busy)
    rig.run(11)
    assert min(rig.shares(20).values()) >= 0.9
    assert not rig.wrong


@pytest.mark.parametrize("link", LINKS)
def test_a_device_that_stays_busy_says_so_at_each_poll(link):
    rig = Rig(plant(2, (0,), bus=LINKS[link]))
    rig.run(3)
    rig.slaves.faults[1] = SlaveFaults(exception=6)
    rig.run(3)
    asked = rig.slaves.requests[1]
    assert [poll.faults.get("r0") for poll in rig.run(5) if poll.device == "u1"] == [faults.BUSY] * 10
    assert rig.slaves.requests[1] - asked <= 20


@pytest.mark.parametrize("link", LINKS)
def test_a_device_that_ignores_long_reads_gets_shorter_ones(link):
    rig = Rig(plant(2, (0,), 16, bus=LINKS[link]))
    receive, place = rig.wire.receive, 0 if link == "rtu" else 6
    rig.wire.receive = lambda frame, at: None if frame[place] == 1 and frame[place + 5] > 5 else receive(frame, at)
    rig.run(20)
    assert min(rig.shares(10).values()) == 1
    assert not rig.wrong


@pytest.mark.parametrize("fault", [SlaveFaults(dead=True), SlaveFaults(late=0.3)])
def test_an_outage_leaves_the_reads_whole(fault):
    rig = Rig(plant(2, (0,), 16))
    rig.run(3)
    rig.slaves.faults[1] = fault
    rig.run(60)
    rig.slaves.faults.clear()
    rig.run(20)
    assert {read.quantity for read in rig.asked[-8:]} == {16}


@pytest.mark.parametrize("after", [0.0001, 0.02, 0.1])
@pytest.mark.parametrize("units", [1, 2])
def test_a_server_that_hangs_up_after_each_reply(after, units):
    rig = Rig(plant(units, poll="1s", bus=TCP))
    rig.hangs_up_after_reply = after
    assert not any(poll.faults for poll in rig.run(4.9))
    sent = len(rig.sent)
    assert min(rig.shares(10).values()) == 1
    assert len(rig.sent) - sent == 20 * units
    rig.hangs_up_after_reply = None
    assert min(rig.shares(10).values()) == 1
    assert not rig.wrong and not any(rig.problems)


def test_a_server_that_drops_idle_clients_between_polls():
    rig = Rig(plant(1, poll="60s", bus=TCP))
    for _ in range(40):
        rig.run(5)
        if rig.master.connected:
            rig.hang_up()
    assert [poll.faults for poll in rig.polls] == [{}] * 4 and not any(rig.problems)


GATEWAYS = {
    "quick": {"wait": 0.1},
    "one second": {"wait": 1},
    "mbusd": {"wait": 2.1, "pause": 0.1},
    "silent": {"wait": 1, "exception": False},
    "drops requests meanwhile": {"wait": 1, "queues": False},
}


@pytest.mark.parametrize("kind", GATEWAYS)
@pytest.mark.parametrize("dead", [{2}, {1, 4}, {2, 3, 4}])
def test_dead_slaves_behind_a_gateway_are_blamed_alone(kind, dead):
    rig = Rig(plant(5, (0,), 2, "1s", TCP))
    rig.wire = Gateway(rig.slaves, **GATEWAYS[kind])
    rig.run(5)
    rig.wire.dead = dead
    start, alive = len(rig.polls), [f"u{unit}" for unit in range(1, 6) if unit not in dead]
    first, later = rig.shares(60), rig.shares(120)
    assert min(first[name] for name in alive) >= (0.85 if len(dead) == 1 else 0.6)
    assert min(later[name] for name in alive) >= 0.9
    assert {poll.device for poll in rig.polls[start:] if poll.faults}.isdisjoint(alive)
    rig.wire.dead = set()
    rig.run(65)
    assert min(rig.shares(10).values()) >= 0.9
    assert not rig.wrong and not any(rig.problems)


@pytest.mark.parametrize("baud", [9600, 1200])
def test_a_long_read_through_a_slow_gateway_needs_no_setting(baud):
    rig = Rig(plant(1, (0,), 120, "5s", TCP))
    rig.wire = Gateway(rig.slaves, wait=1, baud=baud)
    rig.run(0 if baud == 9600 else 20)
    assert rig.shares(30)["u1"] >= 0.99
    assert not rig.wrong


@pytest.mark.parametrize(("late", "share"), [(0.4, 1), (2.5, 0), (5, 0)])
def test_a_slow_unit_is_waited_for_only_as_far_as_its_neighbours_can_afford(late, share):
    rig = Rig(plant(2, (0,), 1, "1s", TCP))
    rig.slaves.faults[1] = SlaveFaults(late=late)
    rig.run(20)
    assert rig.shares(30) == pytest.approx({"u1": share, "u2": 1}, abs=0.1)


@pytest.mark.parametrize("size", [1, 8])
def test_a_unit_that_answers_each_request_only_at_the_next_starves_no_other(size):
    rig = Rig(plant(2, (0,), size, "2s", TCP))
    rig.run(3)
    receive, held = rig.wire.receive, []

    def lagging(frame, at):
        if frame[6] == 1:
            held.append(frame)
            frame = held.pop(0) if len(held) > 1 else b""
        receive(frame, at)

    rig.wire.receive = lagging
    assert rig.shares(60)["u2"] >= 0.85
    assert not rig.wrong


def test_a_gateway_that_hangs_is_one_alarm_within_seconds():
    rig = Rig(plant(16, (0,), 1, "1s", TCP))
    rig.run(3)
    rig.slaves.faults = dict.fromkeys(range(1, 17), SlaveFaults(dead=True))
    rig.run(12)
    assert "no device answers" in rig.problems[-1]
