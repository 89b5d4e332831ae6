"""From the words in a device to the number that is published."""

import random
import struct

import pytest

from edge_agent.config.conversion import Conversion
from edge_agent.config.sections.device import Signal
from edge_agent.config.sections.registers import STRUCT_CODES
from edge_agent.core import faults
from edge_agent.simulator.servers.slave_faults import SlaveFaults
from tests.modbus.rig import Rig, plant

DEVICE = plant(units=1, blocks=(), bus='tcp = "plc:502"')


def signals(**keys):
    return "".join(f'[[device.signal]]\nname = "{name}"\n{text}\n' for name, text in keys.items())


def reading(keys, *words):
    """The value, or else the reason, of a signal at address 0."""
    text = DEVICE + signals(x="address = 0\n" + keys.replace("; ", "\n"))
    poll = Rig(text, {1: dict(enumerate(words))}).run(0.4)[0]
    return poll.faults.get("x", poll.values["x"])


def words_of(code, number):
    data = struct.pack(f">{code}", number)
    return struct.unpack(f">{len(data) // 2}H", data)


@pytest.mark.parametrize(
    ("keys", "words", "expected"),
    [
        ("scale = 0.1", [0xFFFF], -0.1),
        ("scale = 0.1", [234], 23.4),
        ("scale = 0.01; offset = -273.15", [27316], 0.01),
        ('type = "uint16"', [0xFFFF], 65535),
        ('order = "BADC"', [0x0100], 1),
        ('type = "bool"; bit = 3', [0b1000], 1),
        ('type = "bool"; bit = 3', [0b0111], 0),
        ('type = "bool"; fault_words = [0x8000]', [0xFF00], 1),
        ('type = "bool"; fault_words = [0x8000]', [0x8000], "fault word 0x8000"),
        ('type = "uint32"', [0x0102, 0x0304], 0x01020304),
        ('type = "uint32"; order = "CDAB"', [0x0304, 0x0102], 0x01020304),
        ('type = "uint32"; order = "BADC"', [0x0201, 0x0403], 0x01020304),
        ('type = "uint32"; order = "DCBA"', [0x0403, 0x0201], 0x01020304),
        ('type = "int64"; order = "CDAB"', [0x0708, 0x0506, 0x0304, 0x0102], 0x0102030405060708),
        ('type = "float32"', words_of("f", 23.4), 23.4),
        ('type = "float32"', words_of("f", 16777216), 16777216),
        ('type = "float32"; scale = 0.1', words_of("f", 234.1), 23.41),
        ('type = "float32"', [0x7FC0, 0], faults.NOT_A_NUMBER),
        ('type = "float32"', [0xFF80, 0], faults.NOT_A_NUMBER),
        ('type = "float64"; scale = 1e10', words_of("d", 1e300), faults.NOT_A_NUMBER),
        ('type = "float32"; fault_words = [-999.9]', words_of("f", -999.9), "fault word -999.9"),
        ('type = "float32"; fault_words = [0x7F7FFFFF]', [0x7F7F, 0xFFFF], "fault word 0x7f7fffff"),
        ("bit = 15", [0x8000], 1),
        ("bits = [8, 15]", [0x2D1C], 45),
        ("bits = [8, 15]", [0xF61C], 246),
        ("bits = [8, 15]; signed = true; scale = 0.5", [0xF61C], -5),
        ("bits = [8, 15]; fault_words = [0x80]", [0x801C], "fault word 0x0080"),
        ("bits = [8, 15]; fault_words = [0x80]", [0x0080], 0),
        ("bits = [0, 7]; fault_words = [0x8000]", [0x8000], "fault word 0x8000"),
        ('type = "uint32"; order = "CDAB"; bits = [12, 19]', [0xB000, 0x000A], 0xAB),
        ('type = "bcd16"; scale = 0.1', [0x0451], 45.1),
        ('type = "bcd16"; bits = [8, 15]', [0x99AB], 99),
        ('type = "bcd16"', [0x04E1], "0x04e1 is not binary-coded decimal"),
        ('type = "bcd32"; order = "CDAB"', [0x5678, 0x1234], 12345678),
        ("exponent = { address = 1 }", [451, -1], 45.1),
        ("exponent = { address = 1 }; offset = 1", [-45, 2], -4499),
        ("exponent = { address = 1 }", [451, 0x8000], "-32768 is no exponent"),
        ('bits = [0, 3]; states = { "3" = 1, "*" = 0 }', [0x13], 1),
        ('states = { "3" = 1 }', [4], 4),
        ("raw_range = [4000, 20000]; range = [160, 0]; live_zero = true", [21500], faults.UNDER_RANGE),
        ('type = "uint32"; bit = 16', [0xFFFE, 0xFFFF], 0),
        ('type = "bool"', [0x0100], 1),
        ('table = "coil"', [1], 1),
        ('table = "discrete"', [0], 0),
        ('table = "input"', [7], 7),
        ("scale = 0.1; fault_words = [0x8000]", [0x8000], "fault word 0x8000"),
        ('type = "uint16"; fault_words = [-1]', [0xFFFF], "fault word -1"),
        ('scale = 0.1; named_faults = { "no probe" = 0 }', [0], "no probe"),
        ("scale = 0.1; fahrenheit = true", [2120], 100),
        ("raw_range = [4000, 20000]; range = [-50, 150]", [12000], 50),
        ("raw_range = [4000, 20000]; range = [0, 160]; live_zero = true", [3900], -1),
        ("raw_range = [4000, 20000]; range = [0, 160]; live_zero = true", [0], "loop open: under 3.6 mA"),
        ("raw_range = [4000, 20000]; range = [0, 160]; live_zero = true", [21500], "loop fault: over 21 mA"),
        ("decimals = { address = 1 }", [2345, 2], 23.45),
        ("decimals = { address = 1 }", [2345, 900], "900 is no number of decimals"),
        ("decimals = { address = 1 }", [2345], "exception 2: no such register (holding address 1)"),
        ("status = { reference = 40002, mask = 0x40 }", [5, 0xBF], 5),
        ("status = { address = 1, mask = 0x40 }", [5, 0x40], "status 0x0040"),
        ('status = { address = 1, table = "coil", ok = 1 }', [5, 0], "status 0x0000"),
    ],
)
def test_a_signal(keys, words, expected):
    assert reading(keys, *words) == expected


@pytest.mark.parametrize("kind", [kind for kind in STRUCT_CODES if "bcd" not in kind])
@pytest.mark.parametrize("order", ["ABCD", "CDAB", "BADC", "DCBA"])
def test_every_type_in_every_order(kind, order):
    chance, code = random.Random(kind + order), STRUCT_CODES[kind]
    bits = 8 * struct.calcsize(code)
    number = (
        chance.randrange(-9999, 9999) / 8
        if "float" in kind
        else chance.getrandbits(bits) - code.islower() * 2 ** (bits - 1)
    )
    words = words_of(code, number)[:: -1 if order in ("CDAB", "DCBA") else 1]
    if order in ("BADC", "DCBA"):
        words = [word >> 8 | word << 8 & 0xFF00 for word in words]
    assert reading(f'type = "{kind}"; order = "{order}"', *words) == number


@pytest.mark.parametrize(
    ("keys", "raw", "expected"),
    [
        ({"fahrenheit": True}, 104, 40),
        ({"scale": 0.1}, 234.1, 23.41),
        ({"fault_words": (-127,)}, -127.0, "fault word -127"),
        ({"fault_words": (65535,)}, -1, -1),
        ({"bits": (4, 7)}, 165.0, 10),
        ({"bit": 0}, 1.5, "not a whole number, so it has no bits"),
        ({"raw_range": (4, 20), "range": (0, 160), "live_zero": True}, 12.5, 85),
        ({"scale": 2}, float("inf"), faults.NOT_A_NUMBER),
    ],
)
def test_a_number_from_a_topic_takes_the_same_conversions(keys, raw, expected):
    assert Conversion(Signal(name="x", topic="in/x", **keys)).convert(raw) == expected


def reads(text):
    rig = Rig(text)
    rig.traced = False
    rig.run(0.3)
    rig.asked.clear()
    rig.run(0.5)
    return [(read.function, read.address, read.quantity) for read in rig.asked]


def test_neighbours_share_a_read_and_gaps_are_not_bridged():
    map_ = signals(
        a="address = 1",
        b='address = 2\ntype = "float32"',
        c="address = 2\nbit = 3",
        d="address = 5",
        e="reference = 30005",
    )
    assert reads(DEVICE + map_) == [(3, 1, 3), (3, 5, 1), (4, 4, 1)]
    assert reads(DEVICE + "max_gap = 1\n" + map_) == [(3, 1, 5), (4, 4, 1)]


def test_a_size_limit_never_cuts_through_a_value():
    floats = signals(**{f"f{n}": f'address = {2 * n}\ntype = "float32"' for n in range(5)})
    assert reads(DEVICE + "max_registers = 5\n" + floats) == [(3, 0, 4), (3, 4, 4), (3, 8, 2)]


@pytest.mark.parametrize("hole", [0, 4, 7])
@pytest.mark.parametrize("link", ['tcp = "plc:502"', 'serial = "/x"'])
def test_a_missing_register_is_named_and_its_neighbours_are_kept(hole, link):
    rig = Rig(plant(units=1, blocks=(0,), bus=link))
    rig.slaves.faults[1] = SlaveFaults(holes=frozenset({hole}))
    rig.run(8.1)
    refusals = rig.health("u1").exceptions
    expected = {f"r{hole}": f"exception 2: no such register (holding address {hole})"}
    assert [poll.faults for poll in rig.run(10)] == [expected] * 20
    assert rig.health("u1").exceptions == refusals + 1
    rig.slaves.faults.clear()
    assert not rig.run(12)[-1].faults
    assert rig.asked[-1].quantity == 8
    assert not rig.wrong


def test_a_devices_size_limit_is_learnt():
    rig = Rig(plant(units=1, blocks=(0,), size=16))
    rig.slaves.faults[1] = SlaveFaults(largest=5)
    assert not any(poll.faults for poll in rig.run(5))
    assert rig.health("u1").exceptions == 3
    assert not rig.wrong
