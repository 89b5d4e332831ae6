import asyncio
import itertools
import os
import random
import re

import pytest
import structlog

from edge_agent.core.errors import UserError
from edge_agent.core.signal_catalog import SignalCatalog
from edge_agent.outputs.hub import describe
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.modbus_server.addresses import automatic_address, name_tag
from edge_agent.outputs.modbus_server.output import ModbusServerOutput
from tests.support.configs import config_from
from tests.support.processes import free_port

NOTHING = SignalCatalog({}, {}, {})
TWIN = next(f"s{n}" for n in itertools.count() if automatic_address(f"d.s{n}") == automatic_address("d.old"))


def config_with(names, folder, keys=""):
    signals = ", ".join(f'{{ name = "{name}", topic = "plant/{name}" }}' for name in names)
    text = f'[modbus_server]\nlisten = "127.0.0.1:{free_port()}"\n{keys}\n[[device]]\nname = "d"\nsignal = [{signals}]'
    return config_from(text, folder)


def printed_map(*arguments):
    found = re.findall(r"(\d+)  d\.(\S+)  \(tag", "\n".join(describe(config_with(*arguments), NOTHING)))
    return {name: int(address) for address, name in found}


def serve_once(*arguments):
    async def run():
        output = ModbusServerOutput(LiveState(config := config_with(*arguments), NOTHING))
        config.gateway.state_dir.mkdir(exist_ok=True)
        await output.start(None)
        await output.stop()

    asyncio.run(run())


def test_the_address_and_tag_of_a_name_are_fixed_for_good():
    assert (automatic_address("head.bearing"), name_tag("head.bearing")) == (7664, 0x583AE4B9)


def test_on_a_box_with_no_state_a_name_with_no_rival_has_its_first_choice(tmp_path):
    chance, seen = random.Random(1), {}
    for _ in range(60):
        names = chance.sample([f"s{number}" for number in range(200)], 30)
        addresses = printed_map(names, tmp_path)
        assert len(set(addresses.values())) == len(addresses) == len(names)
        firsts = [automatic_address(f"d.{name}") for name in names]
        alone = {name: first for name, first in zip(names, firsts, strict=True) if firsts.count(first) == 1}
        assert alone.items() <= addresses.items()
        seen |= alone
    assert len(seen) > 150


def test_every_signal_is_served_and_no_edit_moves_one_or_gives_its_address_away(tmp_path):
    chance, seen = random.Random(2), {}
    for _ in range(12):
        names = chance.sample([f"s{number}" for number in range(600)], 150)
        serve_once(names, tmp_path)
        addresses = printed_map(names, tmp_path)
        assert len(addresses) == len(names)
        assert all(seen.setdefault(name, address) == address for name, address in addresses.items())
    assert len(set(seen.values())) == len(seen)
    assert sum(address != automatic_address(f"d.{name}") for name, address in seen.items()) > 20


def test_a_newcomer_that_clashes_takes_its_second_choice(tmp_path):
    serve_once(["old"], tmp_path)
    expected = {"old": automatic_address("d.old"), TWIN: automatic_address(f"d.{TWIN}", 1)}
    assert printed_map([TWIN, "old"], tmp_path) == printed_map(["old", TWIN], tmp_path) == expected


def test_with_no_record_of_which_came_first_neither_of_a_pair_gets_the_contested_address(tmp_path):
    assert printed_map([TWIN, "old"], tmp_path) == {name: automatic_address(f"d.{name}", 1) for name in (TWIN, "old")}


def test_a_chosen_address_cannot_push_out_a_signal_that_is_served_there(tmp_path):
    serve_once(["old"], tmp_path)
    with pytest.raises(UserError, match=r'may expect "d\.old"'):
        printed_map(["old", "new"], tmp_path, f'addresses = {{ "d.new" = {automatic_address("d.old")} }}')


def test_a_renamed_signal_can_keep_its_address(tmp_path):
    serve_once(["old"], tmp_path)
    address = automatic_address("d.old")
    assert printed_map(["new"], tmp_path, f'addresses = {{ "d.new" = {address} }}') == {"new": address}


def test_a_damaged_ledger_changes_no_address(tmp_path):
    serve_once(["old"], tmp_path)
    (tmp_path / "state/registers.json").write_bytes(b"\xff{")
    assert printed_map(["old"], tmp_path) == {"old": automatic_address("d.old")}


@pytest.mark.parametrize(
    ("addresses", "message"),
    [
        ('"d.a" = 20', "multiple of 16"),
        ('"d.a" = 0', "from 16 up"),
        ('"d.a" = 16, "d.b" = 16', "both at 16"),
        ('"d.aa" = 16', 'Did you mean "d.a"'),
    ],
)
def test_a_bad_choice_of_address_is_explained(tmp_path, addresses, message):
    with pytest.raises(UserError, match=message):
        printed_map(["a", "b"], tmp_path, f"addresses = {{ {addresses} }}")


def test_a_large_plant_lists_what_its_plc_needs(tmp_path):
    names = [f"s{number}" for number in range(2001)]
    assert len(printed_map(names[:2000], tmp_path)) == 2000
    with pytest.raises(UserError, match="automatic = false"):
        printed_map(names, tmp_path)
    assert printed_map(names, tmp_path, 'automatic = false\naddresses = { "d.s7" = 16 }') == {"s7": 16}


def test_a_hung_disk_does_not_keep_the_map_from_being_served(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_agent.outputs.modbus_server.output.DISK_S", 0.2)
    (tmp_path / "state").mkdir()
    os.mkfifo(record := tmp_path / "state/registers.json")
    with record.open("r+b", buffering=0), structlog.testing.capture_logs() as logs:  # reading blocks while it is open
        serve_once(["old"], tmp_path)
        record.unlink()
    assert logs[0]["blocks"] == 1
