"""The `[[bus]]` of an RS485 line or a Modbus TCP link."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.values import Duration, Endpoint, check_between, refuse_keys

FramingName = Literal["rtu", "ascii", "tcp"]
Parity = Literal["none", "even", "odd"]


class ModbusBus(BaseBus, frozen=True, kw_only=True):
    serial: Path | None = None
    tcp: Endpoint | None = None
    framing: FramingName | None = None  # none: RTU on a serial port, Modbus TCP on a socket
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] = 19200
    data_bits: Annotated[int, Meta(ge=7, le=8)] = 8
    parity: Parity = "none"
    stop_bits: Annotated[int, Meta(ge=1, le=2)] = 1
    rs485: bool = False  # the kernel switches the transceiver's direction with RTS
    timeout: Duration = Duration(0.2)
    listen: Duration = Duration(1.2)  # for another master, before the first request

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.serial is None) == (self.tcp is None):
            raise ValueError(
                'a bus has one link. Give either serial = "/dev/..." or tcp = "host:502", or mtconnect or opcua'
            )
        if self.serial and re.fullmatch(r"com\d+|.*:\d{3,5}", self.serial.name, re.I) and not self.serial.exists():
            raise ValueError(
                f'"{self.serial.name}" is no serial port on Linux. '
                'Name one from /dev/serial/by-id, or write tcp = "host:502" for a converter'
            )
        if self.serial and self.framing == "tcp":
            raise ValueError('a serial port cannot carry Modbus TCP. Choose framing = "rtu" or "ascii"')
        if self.data_bits == 7 and self.frames != "ascii":
            raise ValueError('only Modbus ASCII fits in 7 data bits. Add framing = "ascii", or remove data_bits')
        if self.tcp:
            refuse_keys(self, ("rs485",), "on a TCP link")
        check_between("timeout", self.timeout, 0.005, 60)
        check_between("listen", self.listen, 0, 120)

    @property
    def frames(self) -> FramingName:
        return self.framing or ("rtu" if self.serial else "tcp")

    @property
    def character_s(self) -> float:
        """One byte's time on the serial line, be it ours or the one behind a converter."""
        bits = 1 + self.data_bits + (self.parity != "none") + self.stop_bits
        return 0.0 if self.frames == "tcp" else bits / self.baud

    @property
    def format(self) -> str:
        return f"{self.baud} {self.data_bits}{self.parity[0].upper()}{self.stop_bits}"
