"""Where each signal's block of registers starts.

An address depends only on the signal's own name, or on its own line in `addresses`: never on its neighbours, their
order, or anything stored. So it is the same after any edit and on any box. What cannot be placed that way is refused
rather than shifted. The ledger of addresses once served only ever refuses; it never chooses.
"""

import functools
import hashlib
import itertools
from collections.abc import Collection

import msgspec

from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest

BLOCK = 16
FIRST_AUTOMATIC, END = 2048, 65536  # below is the gateway's block, then room for addresses chosen by hand
MOST_AUTOMATIC = 500  # a clash for one signal in sixteen, beyond which choosing all by hand is less work


@functools.cache
def name_tag(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[4:8])


def automatic_address(name: str) -> int:
    digest = int.from_bytes(hashlib.sha256(name.encode()).digest()[:4])
    return FIRST_AUTOMATIC + BLOCK * (digest % ((END - FIRST_AUTOMATIC) // BLOCK))


def place_blocks(config: Config, names: Collection[str], ledger: dict[int, str]) -> dict[int, str]:
    assert config.modbus_server
    place = f"{config.file}: [modbus_server]"
    chosen = config.modbus_server.addresses
    blocks = _chosen_blocks(chosen, names, f"{place}, addresses")
    rest = [name for name in names if name not in chosen] if config.modbus_server.automatic else []
    if len(rest) > MOST_AUTOMATIC:
        cause = f"{len(rest)} signals are more than the {MOST_AUTOMATIC} that can be placed automatically"
        raise UserError(place, cause, "Set automatic = false, and list those that the PLC needs in addresses")
    clashes: dict[str, str] = {}
    for name in sorted(rest, key=lambda name: ledger.get(automatic_address(name)) != name):  # those served come first
        address = automatic_address(name)
        if (holder := blocks.get(address, ledger.get(address, name))) == name:
            blocks[address] = name
        else:
            clashes[name] = holder
    if clashes:
        raise _explain(clashes, blocks, ledger, place)
    return dict(sorted(blocks.items()))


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


def _explain(clashes: dict[str, str], blocks: dict[int, str], ledger: dict[int, str], place: str) -> UserError:
    free = (address for address in itertools.count(BLOCK, BLOCK) if address not in blocks and address not in ledger)
    causes = (
        f'"{name}" would take address {automatic_address(name)}, where a PLC may expect "{holder}"'
        for name, holder in clashes.items()
    )
    lines = ", ".join(f"{msgspec.json.encode(name).decode()} = {next(free)}" for name in clashes)
    cure = f"Give whichever of each pair no PLC reads yet an address of its own, as in addresses = {{ {lines} }}"
    return UserError(place, "; ".join(causes), cure)
