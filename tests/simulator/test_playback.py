import io
import math
import struct
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge_agent.core.errors import UserError
from edge_agent.modbus.pdu import Read
from edge_agent.simulator.agent_config import agent_config
from edge_agent.simulator.plants import pickling
from edge_agent.simulator.plants.catalog import PLANTS
from edge_agent.simulator.playback import Playback
from edge_agent.simulator.recorded_file import from_table, locate, write_csv
from edge_agent.simulator.recording import Instrument, Recording
from edge_agent.tables.read import read_table
from edge_agent.tables.table import Table
from tests.support.configs import config_from

LINK = {"tcp": "127.0.0.1:5020"}
EVENING = datetime(2024, 3, 1, 22, 0, tzinfo=UTC).timestamp()


class Player:
    """A playback on a clock that the test moves."""

    def __init__(self, recording, **options):
        self.now = 0
        self.playback = Playback(recording, clock=lambda: self.now, **options)
        self.playback.start()

    def read(self, now, layout, unit=1):
        self.now = now
        words = self.playback.units()[unit](Read(unit, 3, 0, struct.calcsize(layout) // 2))
        return struct.unpack(layout, struct.pack(f">{len(words)}H", *words))


def recorded(seconds, **columns):
    values = np.array(list(columns.values()), dtype=float).T
    return from_table(Table(tuple(columns), values, EVENING + np.array(seconds, dtype=float), 10))


def test_it_plays_from_a_time_at_a_speed_and_starts_over():
    player = Player(recorded([0, 10, 20, 30], t=[1, 2, 3, 4]), from_s=10, speed=5, loop=True)
    assert [player.read(now, ">f")[0] for now in (0, 1.9, 2, 5.9, 6, 8)] == [2, 2, 3, 4, 2, 3]


def test_it_rests_until_started():
    playback = Playback(recorded([0, 10], t=[1, 2]), from_s=5, clock=lambda: 1e6)
    assert playback.position() == (0, 5)


def test_dropouts_are_played_as_recorded_and_gaps_are_not_filled():
    player = Player(recorded([0, 10, 20, 200], t=[46, 0, math.nan, 47]))
    assert [str(player.read(now, ">f")[0]) for now in (0, 10, 20, 200, 211)] == ["46.0", "0.0", "nan", "47.0", "nan"]
    held = Player(recorded([0, 200], t=[46, 47]))
    assert held.read(25, ">f") == (46,)
    assert math.isnan(held.read(35, ">f")[0])


def test_large_whole_numbers_stay_exact():
    assert Player(recorded([0], t=[1.5], count=[2**24 + 1])).read(0, ">fd") == (1.5, 2**24 + 1)


def test_a_value_that_does_not_fit_is_no_reading():
    instruments = tuple(Instrument("head", name, resolution=0.1) for name in "abc")
    recording = Recording(instruments, np.zeros(1), 1, np.array([[-0.1, 4000, math.nan]]))
    assert Player(recording).read(0, ">hHH") == (-1, 0x8000, 0x8000)


def test_a_lab_value_comes_late_with_its_sampling_time():
    recording = pickling.record(0, 12)
    player, second = Player(recording), 4 * 3600
    first_hcl, _, first_time = player.read(0, ">hhI", unit=2)
    assert player.read(second + 1799, ">hhI", unit=2)[::2] == (first_hcl, first_time)
    expected = round(recording.column("hcl")[pickling.LAB_EVERY] * 10)
    assert player.read(second + 1800, ">hhI", unit=2)[::2] == (expected, first_time + second)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("22:30", 1800),
        ("1:00", 10800),
        ("22:00:10", 10),
        ("2024-03-02 00:00", 7200),
        ("23:30+01:00", 1800),
        ("90m", 5400),
    ],
)
def test_a_start_is_found(text, seconds):
    assert locate(recorded([0, 20000], t=[1, 2]), text) == seconds


def test_a_time_of_day_is_in_the_files_zone():
    assert locate(recorded([0, 20000], t=[1, 2]), "23:30", ZoneInfo("Europe/Prague")) == 1800


@pytest.mark.parametrize(("text", "cause"), [("13:45", "runs from 2024-03-01 22:00:00"), ("25:00", "not a time")])
def test_a_wrong_start_is_explained(text, cause):
    with pytest.raises(UserError, match=cause):
        locate(recorded([0, 20000], t=[1, 2]), text)


def test_any_column_names_make_a_valid_config():
    names = ["head.bearing", "a/b", "a+b", '主轴 "1"\\', "v1.2.3", "x" * 100, "x" * 101]
    config = config_from(agent_config(Playback(recorded([0], **{name: [1] for name in names})), {"name": "test"}, LINK))
    assert list(config.signals)[:4] == ["head.bearing", "recording.a_b", "recording.a_b_2", 'recording.主轴 "1"\\']
    assert len(config.signals) == len(names)


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
def test_a_plants_csv_reads_back_whole(plant, tmp_path):
    recording, text = plant.record(0, 5, ()), io.StringIO()
    write_csv(recording, text)
    (tmp_path / "plant.csv").write_text(text.getvalue(), encoding="utf-8")
    table, expected = read_table([tmp_path / "plant.csv"]), recording.table()
    assert table.names == expected.names
    assert np.array_equal(table.times, expected.times)
    assert np.allclose(table.values, expected.values, equal_nan=True, rtol=1e-12)
