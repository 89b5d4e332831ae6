"""Where each signal's block of registers starts.

An address depends only on the signal's own name, or on its own line in `addresses`: never on its neighbours, their
order, or anything stored. So it is the same after any edit and on any box. Of names that hash alike, the one that the
ledger says was served there keeps the address. The others are left out until they have a line, rather than shifted.
"""

import functools
import hashlib
import itertools
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest

BLOCK = 16
FIRST_AUTOMATIC, END = 2048, 65536  # below is the gateway's block, then room for addresses chosen by hand
MOST_AUTOMATIC = 500  # a clash for one signal in sixteen, beyond which choosing all by hand is less work


class Placement(NamedTuple):
    blocks: dict[int, str]
    left_out: list[str]  # why, and the line to add


@functools.cache
def name_tag(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[4:8])


def automatic_address(name: str) -> int:
    digest = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4])
    return FIRST_AUTOMATIC + BLOCK * (digest % ((END - FIRST_AUTOMATIC) // BLOCK))


def place_blocks(config: Config, names: Collection[str], ledger: dict[int, str]) -> Placement:
    assert config.modbus_server
    place = f"{config.file}: [modbus_server]"
    chosen = config.modbus_server.addresses
    blocks = _chosen_blocks(chosen, names, f"{place}, addresses")
    rest = [name for name in names if name not in chosen] if config.modbus_server.automatic else []
    if len(rest) > MOST_AUTOMATIC:
        cause = f"{len(rest)} signals are more than the {MOST_AUTOMATIC} that can be placed automatically"
        raise UserError(place, cause, "Set automatic = false, and list those that the PLC needs in addresses")
    wanted = {name: automatic_address(name) for name in rest}
    demand, clashing = Counter(wanted.values()), []
    for name, address in wanted.items():
        if address in blocks and ledger.get(address) == name:
            cause = f'"{blocks[address]}" = {address} is where a PLC may expect "{name}"'
            raise UserError(f"{place}, addresses", cause, f'Choose another, or give "{name}" a line too')
        if address not in blocks and ledger.get(address, name if demand[address] == 1 else None) == name:
            blocks[address] = name
        else:
            clashing.append(name)
    return Placement(dict(sorted(blocks.items())), _explain(clashing, wanted, ledger | blocks))


def _chosen_blocks(chosen: dict[str, int], names: Collection[str], place: str) -> dict[int, str]:
    blocks: dict[int, str] = {}
    for name, address in chosen.items():
        if name not in names:
            raise UserError(place, f'there is no signal or estimate "{name}"', suggest(name, names))
        if address % BLOCK or not address:
            cure = f"Use a multiple of {BLOCK} from {BLOCK} up, such as {max(address - address % BLOCK, BLOCK)}"
            raise UserError(place, f'"{name}" = {address} is not the start of a block', cure)
        if blocks.setdefault(address, name) != name:
            raise UserError(place, f'"{name}" and "{blocks[address]}" are both at {address}', "Move the newer one")
    return blocks


def _explain(clashing: list[str], wanted: dict[str, int], taken: dict[int, str]) -> list[str]:
    free = (address for address in itertools.count(BLOCK, BLOCK) if address not in taken)
    lines = []
    for name in clashing:
        address = wanted[name]
        rival = taken.get(address) or next(other for other in clashing if other != name and wanted[other] == address)
        line = f"{msgspec.json.encode(name).decode()} = {next(free)}"
        lines.append(
            f'{name} is not served, as "{rival}" has a claim to {address}. To serve it, add to addresses: {line}'
        )
    return lines
