"""Where each signal's block of registers starts.

An address comes from the signal's own line in `addresses`, or else from its name: never from the order of signals.
A name gives a fixed series of addresses, and takes the first that no other name has had or wants. What was served is
recorded, and stays where it is.
"""

import functools
import hashlib
from collections import Counter
from collections.abc import Collection

from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError, suggest

BLOCK = 16
FIRST_AUTOMATIC, END = 2048, 65536  # below is the gateway's block, then room for addresses chosen by hand
MOST_AUTOMATIC = 2000  # half of the room, so that a free address is soon found
CHOICES = 40


@functools.cache
def name_tag(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[4:8])


def automatic_address(name: str, choice: int = 0) -> int:
    digest = int.from_bytes(hashlib.sha256(name.encode() + bytes(choice)).digest()[:4])
    return FIRST_AUTOMATIC + BLOCK * (digest % ((END - FIRST_AUTOMATIC) // BLOCK))


def place_blocks(config: Config, names: Collection[str], served: dict[int, str]) -> dict[int, str]:
    """Names by address. `served` has the last name that was served at each address."""
    assert config.modbus_server
    place = f"{config.file}: [modbus_server]"
    chosen = config.modbus_server.addresses
    blocks = _chosen_blocks(chosen, names, f"{place}, addresses")
    rest = {name for name in names if name not in chosen} if config.modbus_server.automatic else set()
    if len(rest) > MOST_AUTOMATIC:
        cause = f"{len(rest)} signals are more than the {MOST_AUTOMATIC} that can be placed automatically"
        raise UserError(place, cause, "Set automatic = false, and list those that the PLC needs in addresses")
    for name in rest & set(served.values()):
        series = (automatic_address(name, choice) for choice in range(CHOICES))
        if address := next((address for address in series if served.get(address) == name), None):
            if blocks.setdefault(address, name) != name:
                cause = f'"{blocks[address]}" = {address} is where a PLC may expect "{name}"'
                raise UserError(f"{place}, addresses", cause, f'Choose another, or give "{name}" a line too')
            rest.remove(name)
    taken = {*blocks, *served}
    for choice in range(CHOICES):
        wanted = {name: automatic_address(name, choice) for name in rest}
        demand = Counter(wanted.values())
        # Neither of two rivals wins: on a box that has lost its record, a PLC could expect the other one there.
        blocks |= {address: name for name, address in wanted.items() if demand[address] == 1 and address not in taken}
        taken.update(demand)
        rest.difference_update(blocks.values())
    if rest:
        raise UserError(place, f'no automatic address is free for "{min(rest)}"', "Give it a line in addresses")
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
