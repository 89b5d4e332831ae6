"""`[modbus_server]`: registers are worked out as they are read, so none can outlive its value."""

import asyncio
import contextlib

import structlog

from edge_agent.core.errors import UserError
from edge_agent.modbus.server import RegisterServer
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.modbus_server.addresses import BLOCK, name_tag, place_blocks
from edge_agent.outputs.modbus_server.blocks import LEGEND, RegisterBlocks
from edge_agent.outputs.output import Output, OutputContext
from edge_agent.outputs.state_files import load_state_file, read_state_file, save_state_file

DISK_S = 3

log = structlog.get_logger()


class ModbusServerOutput(Output):
    def __init__(self, live: LiveState) -> None:
        assert live.config.modbus_server
        self._live, self._settings = live, live.config.modbus_server
        if live.config.web and live.config.web.listen == self._settings.listen:
            raise UserError(
                f"{live.config.file}: [modbus_server], listen", "[web] listens there too", "Change one port"
            )
        self._served_file = live.config.gateway.state_dir / "registers.json"  # the last name served at each address
        self._names = place_blocks(live.config, live.points, {})
        self._blocks = RegisterBlocks(live, self._settings.low_word_first)
        self._server = RegisterServer(self._settings.listen, self.read)

    def describe(self) -> list[str]:
        names = place_blocks(self._live.config, self._live.points, load_state_file(self._served_file, dict[int, str]))
        order = "low" if self._settings.low_word_first else "high"
        return [
            f"Modbus server on {self._settings.listen}: unit 1, input registers, wire addresses, {order} word first",
            f"  {0:>5}  heartbeat (uint32); +2 alarm bits of the whole gateway; +3 number of active alarms",
            "         +4 and +5 the same for those that are unacknowledged",
            *(f"  {address:>5}  {name}  (tag 0x{name_tag(name):08X})" for address, name in names.items()),
            *(f"  {line}" for line in LEGEND),
        ]

    async def start(self, context: OutputContext) -> None:
        with contextlib.suppress(TimeoutError):  # a hung disk must not keep warnings from the PLC
            served = await asyncio.wait_for(read_state_file(self._served_file, dict[int, str]), DISK_S)
            self._names = place_blocks(self._live.config, self._live.points, served)
            if not self._names.items() <= served.items():
                await save_state_file(self._served_file, served | self._names)
        await self._server.start()
        log.info("serving Modbus registers", listen=str(self._settings.listen), blocks=len(self._names))

    def read(self, address: int, count: int) -> bytes | None:
        """None, which the client sees as exception 2, if any of the registers belongs to no block."""
        starts = range(address - address % BLOCK, address + count, BLOCK)
        if any(start and start not in self._names for start in starts):
            return None
        at = self._live.clock()
        blocks = (self._blocks.point(self._names[start], at) if start else self._blocks.gateway(at) for start in starts)
        return b"".join(blocks)[2 * (address % BLOCK) :][: 2 * count]

    async def stop(self) -> None:
        await self._server.stop()
