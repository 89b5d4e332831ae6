"""The whole config file."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import field

from edge_agent.config.bus import BaseBus
from edge_agent.config.delivery import History, Mqtt
from edge_agent.config.fieldbus import Device, Signal
from edge_agent.config.models import Model
from edge_agent.config.outputs import HomeAssistant, ModbusServer, Sparkplug, Web
from edge_agent.config.values import Table, check_name
from edge_agent.config.warnings import Warnings


class Gateway(Table, frozen=True, kw_only=True):
    name: str
    state_dir: Path = Path("state")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __post_init__(self) -> None:
        check_name(self.name)


class Settings(Table, frozen=True, kw_only=True):
    """An edge-agent config file."""

    gateway: Gateway
    mqtt: Mqtt = field(default_factory=Mqtt)
    history: History = field(default_factory=History)
    warnings: Warnings = field(default_factory=Warnings)
    bus: tuple[BaseBus, ...] = ()
    device: tuple[Device, ...] = ()
    model: tuple[Model, ...] = ()
    web: Web | None = None
    home_assistant: HomeAssistant | None = None
    sparkplug: Sparkplug | None = None
    modbus_server: ModbusServer | None = None


class Config(Settings, frozen=True, kw_only=True, dict=True):
    """Settings that know their file, for messages, and their signals by full name."""

    file: Path

    @cached_property
    def signals(self) -> dict[str, Signal]:
        return {f"{device.name}.{signal.name}": signal for device in self.device for signal in device.signal}

    @cached_property
    def devices(self) -> dict[str, Device]:
        return {device.name: device for device in self.device}

    def device_of(self, signal: str) -> Device:
        return self.devices[signal.partition(".")[0]]

    def devices_on(self, bus: BaseBus) -> tuple[Device, ...]:
        return tuple(device for device in self.device if device.bus == bus.name)
