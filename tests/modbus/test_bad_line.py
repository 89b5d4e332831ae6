"""Faults on the line cost readings, and never give a wrong one."""

import random

import pytest

from edge_agent.core import faults
from edge_agent.modbus.framing import Rtu, Tcp
from edge_agent.modbus.pdu import Read
from edge_agent.simulator.servers.slave_faults import SlaveFaults
from tests.modbus.rig import Rig, plant

SERIAL = 'serial = "/dev/none"'
LINKS = {
    "rtu": SERIAL,
    "ascii": f'{SERIAL}\nframing = "ascii"\nbaud = 38400',
    "rtu-over-tcp": 'tcp = "converter:4001"\nframing = "rtu"',
    "tcp": 'tcp = "plc:502"',
}


def settled(text, registers=None):
    rig = Rig(text, registers)
    rig.run(4.1)
    return rig


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    "fault", [SlaveFaults(), SlaveFaults(echo=True), SlaveFaults(garbage=True), SlaveFaults(echo=True, split=True)]
)
def test_harmless_faults_cost_nothing_and_need_no_setting(link, fault):
    rig = settled(plant(units=2, poll="1s", bus=LINKS[link]))
    rig.slaves.faults = dict.fromkeys((1, 2), fault)
    polls = rig.run(10)
    assert len(polls) >= 19 and not any(poll.faults for poll in polls)
    assert not rig.wrong
    assert rig.slaves.short_gaps == 0
    assert rig.health().echo == (fault.echo and link != "tcp")


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("size", [1, 8])
@pytest.mark.parametrize(
    ("fault", "least"),
    [
        (SlaveFaults(late=0.25, every=5), 0.6),
        (SlaveFaults(late=0.85, every=5), 0.4),
        (SlaveFaults(late=0.25, every=5, queued=True), 0.6),
        (SlaveFaults(late=5, every=7, queued=True), 0.05),
        (SlaveFaults(bad_crc=True, every=5), 0.95),
        (SlaveFaults(bad_crc=True, every=2), 0.95),
        (SlaveFaults(truncate=True, every=5), 0.6),
        (SlaveFaults(duplicate=True, every=5), 0.6),
    ],
)
def test_a_sick_unit_gives_no_wrong_value_and_spares_the_others(link, size, fault, least):
    rig = settled(plant(units=3, size=size, bus=LINKS[link]))
    rig.slaves.faults[2] = fault
    shares = rig.shares(20)
    assert not rig.wrong
    assert shares["u2"] >= least
    assert min(shares["u1"], shares["u3"]) >= 0.9


@pytest.mark.parametrize("seed", range(60))
def test_mixtures_of_faults_at_any_speed_with_restarts(seed):
    chance = random.Random(seed)
    link = chance.choice([SERIAL, *LINKS.values()]).replace("\nbaud = 38400", "")
    baud = chance.choice([2400, 9600, 19200, 115200])
    blocks = chance.choice([(0,), (0, 200), (0, 200, 1024)])
    rig = Rig(plant(2, blocks, chance.choice([1, 2, 8]), chance.choice(["200ms", "1s"]), f"{link}\nbaud = {baud}"))
    odds = {"queued": 0.5, "bad_crc": 0.1, "truncate": 0.1, "garbage": 0.3, "echo": 0.3, "split": 0.3, "dead": 0.05}
    for _ in range(3):
        for unit in (1, 2):
            late = chance.choice([0, 0, 0.19, 0.25, 0.45, 0.85, chance.uniform(0, 2.5)])
            switches = {name: chance.random() < odd for name, odd in odds.items()}
            rig.slaves.faults[unit] = SlaveFaults(late=late, every=chance.randint(1, 7), **switches)
        rig.run(chance.uniform(3, 10))
        if chance.random() < 0.3 and rig.bus.frames != "tcp":
            rig.restart()
    rig.slaves.faults.clear()
    rig.run(30)
    assert {poll.device for poll in rig.run(5) if not poll.faults} == {"u1", "u2"}
    assert not rig.wrong


@pytest.mark.parametrize("late", [1.25, 1.4, 2.0, 3.1, 4.5])
@pytest.mark.parametrize("queued", [False, True])
def test_a_straggler_from_before_a_restart_is_not_used(late, queued):
    rig = settled(plant(units=1, poll="100ms"))
    while rig.run_until_request()[3] != 0:
        pass
    rig.slaves.faults[1] = SlaveFaults(late=late, queued=queued)
    assert rig.run_until_request()[3] == 200
    rig.slaves.faults[1] = SlaveFaults(queued=queued)
    rig.restart()
    assert not rig.run(12)[-1].faults
    assert not rig.wrong


def test_health_tells_a_late_device_from_bad_wiring_from_a_dead_one():
    rig = settled(plant(poll="2s"))
    rig.slaves.faults = {1: SlaveFaults(bad_crc=True, every=3), 2: SlaveFaults(dead=True), 4: SlaveFaults(late=0.9)}
    rig.run(20)
    noisy, dead, sound, late = rig.health().devices.values()
    assert noisy.online and noisy.crc_errors > 0 and noisy.timeouts == 0
    assert not dead.online and dead.timeouts > 0 and dead.crc_errors == dead.strays == 0
    assert sound.online and sound.timeouts == sound.crc_errors == sound.strays == 0 and sound.latency_ms == 1
    assert late.strays > 0 and late.worst_latency_ms > 900


def test_an_echo_that_is_also_a_valid_reply_is_not_one():
    # Asking for 24 coils from 0x0300 looks like a reply with three bytes of data.
    signals = "".join(f'[[device.signal]]\nname = "c{n}"\ntable = "coil"\naddress = {0x300 + n}\n' for n in range(24))
    rig = Rig(plant(units=1, blocks=()) + signals, {1: dict.fromkeys(range(0x300, 0x318), 1)})
    rig.slaves.faults[1] = SlaveFaults(echo=True)
    assert {value for poll in rig.run(5) for value in poll.values.values()} == {1}


def test_an_echo_and_a_stray_zero_are_not_a_reply():
    # Asking for two registers from 0x0400, with a zero appended, passes the CRC as four bytes of data.
    rig = settled(plant(units=1, blocks=(0x400,), size=2))
    rig.slaves.faults[1] = SlaveFaults(echo=True, garbage=True)
    assert rig.shares(5) == {"u1": 1}
    assert not rig.wrong


def test_a_reply_sent_twice_is_not_taken_for_the_next_block():
    rig = settled(plant(units=1))
    rig.run_until_request()
    first = rig.wire.transmit(rig.at + 1)
    rig.inject(first, after=0.02)
    rig.slaves.faults[1] = SlaveFaults(dead=True)
    rig.run_until_request()
    rig.slaves.faults.clear()
    rig.inject(first, after=0.01)
    assert not rig.run(0.3)[0].faults
    assert not rig.wrong


def test_replies_sent_twice_while_a_read_is_being_split():
    rig = settled(plant(units=1, bus=f"{SERIAL}\nbaud = 115200"))
    rig.slaves.faults[1] = SlaveFaults(late=0.18, duplicate=True, holes=frozenset({1, 203}))
    rig.run(10)
    rig.slaves.faults.clear()
    assert not rig.run(15)[-1].faults
    assert not rig.wrong


def test_a_reply_that_lay_unread_while_the_process_was_frozen_is_read_again():
    rig = settled(plant(units=1, blocks=(0,)))
    rig.run_until_request()
    rig.at += 30
    rig.master.receive(rig.wire.transmit(rig.at), rig.at)
    assert not rig.master.results
    assert not rig.run(0.2)[0].faults


def test_a_gateway_that_renumbers_a_late_reply_does_not_swap_blocks():
    rig = settled(plant(units=1, bus=LINKS["tcp"]))
    rig.slaves.faults[1] = SlaveFaults(dead=True)
    replies, asked_at = [], rig.at
    for count in range(60):
        request = rig.run_until_request()
        if rig.at - asked_at > 0.15:
            replies.clear()
        replies.append(rig.slaves.answer(1, request[7:], SlaveFaults()))
        # It gives up on one request, and then hands each the reply to the one before, until there is a lull.
        reply, asked_at = b"\x83\x0b" if count % 9 == 0 else replies.pop(0), rig.at
        rig.inject(Tcp().wrap(1, reply, int.from_bytes(request[:2])), after=0.002)
    assert rig.health("u1").strays and any(not poll.faults for poll in rig.polls[-10:])
    assert not rig.wrong


def test_a_tcp_reply_cut_short_is_not_completed_by_the_next():
    rig = settled(plant(units=1, blocks=(0,), bus=LINKS["tcp"]))
    rig.slaves.faults[1] = SlaveFaults(dead=True)
    requests = [rig.run_until_request() for _ in range(2)]
    old, new = (
        Tcp().wrap(1, rig.slaves.answer(1, each[7:], SlaveFaults()), int.from_bytes(each[:2])) for each in requests
    )
    rig.inject(new[:-3], after=0.01)
    rig.inject(old, after=0.02)
    assert rig.run(1)[0].values["r7"] is None
    assert not rig.wrong


def test_a_device_that_answers_only_its_own_request_is_still_read():
    rig = Rig(plant(units=1, blocks=(0,), size=2))
    receive, own = rig.wire.receive, Rtu().wrap(1, Read(1, 3, 0, 2).pdu)
    rig.wire.receive = lambda frame, at: receive(frame, at) if frame == own else None
    assert not any(poll.faults for poll in rig.run(10))
    rig.slaves.faults[1] = SlaveFaults(late=0.85)
    rig.run_until_request()
    rig.slaves.faults.clear()
    reasons = [poll.faults.get("r0") for poll in rig.run(6)]
    assert reasons[0] == faults.NO_REPLY and reasons[-1] is None
    assert not rig.wrong
