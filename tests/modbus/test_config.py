import pytest

from edge_agent.config.profiles import shipped_profiles
from edge_agent.core.errors import UserError
from edge_agent.sources.running import describe_sources
from tests.modbus.rig import Rig, plant
from tests.support.configs import config_from

DEVICE = plant(units=1, blocks=())
SIGNAL = '[[device.signal]]\nname = "x"\n'


def refusal(text, *folder):
    with pytest.raises(UserError) as caught:
        config_from(text, *folder)
    return str(caught.value)


@pytest.mark.parametrize(
    ("keys", "location"),
    [
        ("reference = 40001", ("holding", 0)),
        ("reference = 30010", ("input", 9)),
        ("reference = 465536", ("holding", 65535)),
        ("reference = 10001", ("discrete", 0)),
        ('reference = 17\ntable = "coil"', ("coil", 16)),
        ('address = 40001\ntable = "holding"', ("holding", 40001)),
    ],
)
def test_a_manuals_reference_has_its_own_key(keys, location):
    assert config_from(DEVICE + SIGNAL + keys).signals["u1.x"].location == location


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("address = 40001", "Write reference = 40001"),
        ("address = 400001", "Write reference = 400001"),
        ("reference = 17", "write address = 17"),
        ("reference = 40000", "is not like 40001"),
        ('reference = 30001\ntable = "holding"', "is in the input table"),
        ("address = 0\nreference = 40001", "either address"),
        ("scale = 0.1", "one source"),
        ('address = 65535\ntype = "float32"', "past the last register"),
        ("address = 0\nbit = 16", "has no bit 16"),
        ("address = 0\nbits = [8, 16]", "has no bit 16"),
        ("address = 0\nbits = [15, 8]", "Write bits = [8, 15]"),
        ("address = 0\nsigned = true", "without bits"),
        ("address = 0\ndecimals = { address = 1 }\nexponent = { address = 2 }", "beside decimals"),
        ('address = 0\ntable = "coil"\ntype = "float32"', "holds bits"),
        ("address = 0\nfault_words = [-3276.8]", "Give it raw"),
        ("address = 0\nrange = [0, 100]", "both raw_range and range"),
        ("address = 0\nraw_range = [0, 1]\nrange = [0, 100]\nscale = 2", "scale has no meaning"),
        ('address = 0\nfahrenheit = true\nunits = "°F"', "converts the reading to °C"),
        ("address = 0\nstatus = { address = 1, mask = 1, ok = 2 }", "could never be good"),
        ('address = 0\nmax_age = "5s"', "max_age has no meaning"),
        ('topic = "cnc/rpm"', "device that has no bus"),
        ('topic = "cnc/#"', "wildcard"),
    ],
)
def test_a_doubtful_signal_is_refused_with_its_cure(keys, said):
    message = refusal(DEVICE + SIGNAL + keys)
    assert said in message and '"u1"' in message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (plant(poll="0s"), "poll is 0 s"),
        (plant(bus='serial = "/x"\ntimeout = "200s"'), "timeout is"),
        (plant(bus='serial = "/x"\ndata_bits = 7'), "only Modbus ASCII"),
        (plant(bus='serial = "/x"\nframing = "tcp"'), "cannot carry"),
        (plant().replace("unit = 1", "unit = 0"), "broadcast"),
        (plant(bus='serial = "COM3"'), "/dev/serial/by-id"),
        (plant(bus='serial = "192.168.1.20:502"'), "for a converter"),
        *(
            (plant(bus=f'tcp = "{host}:502"'), "neither a host name nor an IP address")
            for host in ("192.168.1.300", "192.168.001.010", "192.168.1", "plc..line", "[fe80::1::2]")
        ),
        (plant(device="channels = [1]"), "without a profile"),
    ],
)
def test_a_doubtful_bus_or_device_is_refused(text, said):
    assert said in refusal(text)


@pytest.mark.parametrize("link", ['serial = "/x"', 'tcp = "[fe80::1%eth0]:502"', 'tcp = "presse_1.werk:502"'])
@pytest.mark.parametrize("table", ["holding", "input", "coil", "discrete"])
@pytest.mark.parametrize("address", [0, 65535])
def test_the_outermost_addresses_can_be_read(link, table, address):
    text = plant(units=1, blocks=(), bus=link).replace("unit = 1", "unit = 255")
    rig = Rig(f'{text}{SIGNAL}table = "{table}"\naddress = {address}', {255: {address: 1}})
    assert rig.run(2)[-1].values == {"x": 1}


def test_two_buses_on_one_port_are_refused_by_name(tmp_path):
    (tmp_path / "by-id").symlink_to(tmp_path / "ttyUSB0")
    message = refusal('[[bus]]\nname = "other"\nserial = "by-id"\n' + plant(bus='serial = "ttyUSB0"'), tmp_path)
    assert 'bus "other" and bus "line"' in message


def test_check_gives_the_load_and_says_when_periods_cannot_be_met():
    easy = describe_sources(config_from(plant(units=4, blocks=(0,), poll="1s")))
    assert "load 10%" in easy[0] and "cannot be met" not in "".join(easy)
    assert "cannot be met" in describe_sources(config_from(plant(units=16, blocks=(0,), poll="100ms")))[1]


@pytest.mark.parametrize(
    ("profile", "registers", "expected"),
    [
        ('"r4dcb08"\nchannels = [1, "ch2"]', {0: -5, 1: 0x8000}, {"ch1": -0.5, "ch2": "no probe"}),
        ('"pta8d08"\nchannels = [8]', {7: 977}, {"ch8": 97.7}),
        ('"pta9b01"', {0: 251}, {"temperature": 25.1}),
        ('"XY-MD02"', {1: 215, 2: 480}, {"temperature": 21.5, "humidity": 48}),
        ('"delta-dtb"', {0x1000: 0x8003}, {"temperature": "no sensor"}),
        ('"autonics-tk"', {0x3E8: 1234, 0x3E9: 1}, {"temperature": 123.4}),
        ('"autonics-tk"', {0x3E8: -30000, 0x3E9: 1}, {"temperature": "under range"}),
    ],
)
def test_shipped_profiles(profile, registers, expected):
    poll = Rig(f"{DEVICE}profile = {profile}", {1: registers}).run(2)[0]
    assert poll.values | poll.faults == expected


def test_channels_take_their_own_names_and_limits():
    channels = 'channels = [{ channel = 3, name = "bearing", high = 70 }]'
    config = config_from(f'{DEVICE}profile = "r4dcb08"\n{channels}\n{SIGNAL}address = 9')
    bearing = config.signals["u1.bearing"]
    assert (bearing.address, bearing.high, bearing.units) == (2, 70, "°C")
    assert list(config.signals) == ["u1.bearing", "u1.x"]


def test_a_users_own_profile(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('pause = "20ms"\n[every_channel]\nscale = 0.5\n[[channel]]\nname = "flow"\naddress = 4\n')
    device = config_from(f'{DEVICE}profile = "mine.toml"', tmp_path).device[0]
    assert (device.pause, device.signal[0].name, device.signal[0].scale) == (0.02, "flow", 0.5)
    file.write_text('[[channel]]\nname = "flow"\nadress = 4\n')
    assert f'{file}: channel "flow": unknown key "adress"' in refusal(f'{DEVICE}profile = "mine.toml"', tmp_path)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('profile = "r4dcb8"', 'Did you mean "r4dcb08"'),
        ('profile = "r4dcb08"\nchannels = [0]', "Count from 1 to 8"),
        ('profile = "r4dcb08"\nchannels = [{ name = "a" }]', "names no channel"),
        ('profile = "r4dcb08"\nchannels = 3', "a list"),
        ('profile = "pta8d08"', "List those that are wired"),
    ],
)
def test_a_wrong_profile_or_channel(keys, said):
    assert said in refusal(DEVICE + keys)


@pytest.mark.parametrize("name", shipped_profiles())
def test_every_shipped_profile_loads(name):
    assert config_from(f'{DEVICE}profile = "{name}"\nchannels = [1]').device[0].signal[0].units == "°C"
