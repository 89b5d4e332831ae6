"""The whole config file."""

from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Literal

from msgspec import field

from edge_agent.config.formulas import Formula
from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.sections.device import Device, Signal
from edge_agent.config.sections.history import History
from edge_agent.config.sections.limits import Limits
from edge_agent.config.sections.models import Model
from edge_agent.config.sections.mqtt import Mqtt
from edge_agent.config.sections.notify import Notify
from edge_agent.config.sections.outputs import HomeAssistant, ModbusServer, Sparkplug, Web
from edge_agent.config.sections.recipes import Recipe, RecipeLimits
from edge_agent.config.sections.warnings import Warnings
from edge_agent.config.values import TomlTable, check_name


class Gateway(TomlTable, frozen=True, kw_only=True):
    name: str
    state_dir: Path = Path("state")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    def __post_init__(self) -> None:
        check_name(self.name)


class Settings(TomlTable, frozen=True, kw_only=True):
    """An edge-agent config file."""

    gateway: Gateway
    mqtt: Mqtt = field(default_factory=Mqtt)
    history: History = field(default_factory=History)
    warnings: Warnings = field(default_factory=Warnings)
    bus: tuple[BaseBus, ...] = ()
    device: tuple[Device, ...] = ()
    model: tuple[Model, ...] = ()
    recipe: tuple[Recipe, ...] = ()
    web: Web | None = None
    home_assistant: HomeAssistant | None = None
    sparkplug: Sparkplug | None = None
    modbus_server: ModbusServer | None = None
    notify: tuple[Notify, ...] = ()


class Config(Settings, frozen=True, kw_only=True, dict=True):
    """Settings that know their file, for messages, and their signals by full name."""

    file: Path

    @cached_property
    def signals(self) -> dict[str, Signal]:
        return {f"{device.name}.{signal.name}": signal for device in self.device for signal in device.signal}

    @cached_property
    def devices(self) -> dict[str, Device]:
        return {device.name: device for device in self.device}

    @cached_property
    def own_limits(self) -> dict[str, Limits]:
        """The alarm settings that hold while no recipe does, of each signal and of each estimate that has some."""
        found = {f"{model.name}.{target}": each for model in self.model for target, each in model.limits.items()}
        for name, signal in self.signals.items():
            keys = {key: getattr(signal, key) for key in Limits.__struct_fields__}
            if (shared := self.device_of(name).off_when) and shared.signal != name:
                keys["off_when"] = signal.off_when or shared
            found[name] = Limits(**keys)
        return found

    @cached_property
    def limited(self) -> dict[str, Limits]:
        """Those of `own_limits` that have a limit, be it only in a recipe."""
        named = {name for recipe in self.recipe for name in recipe.limits}
        return {name: each for name, each in self.own_limits.items() if each.levels or each.rise or name in named}

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        """Each after those that it rests on. Raises `CycleError`."""
        found = {name: Formula(signal.formula) for name, signal in self.signals.items() if signal.formula is not None}
        order = TopologicalSorter({name: formula.inputs for name, formula in found.items()}).static_order()
        return {name: found[name] for name in order if name in found}

    def horizon_of(self, signal: str) -> float:
        return float(self.signals[signal].horizon or self.warnings.horizon)

    def sensitivity_of(self, signal: str) -> float:
        own = self.signals[signal].sensitivity
        return self.warnings.sensitivity if own is None else own

    def has_low_limit(self, signal: str) -> bool:
        """Under any recipe."""
        choices: list[Limits | RecipeLimits] = [self.limited[signal]]
        choices += [each.limits[signal] for each in self.recipe if signal in each.limits]
        return any(each.low is not None or each.low_low is not None for each in choices)

    def device_of(self, signal: str) -> Device:
        return self.devices[signal.partition(".")[0]]

    def devices_on(self, bus: BaseBus) -> tuple[Device, ...]:
        return tuple(device for device in self.device if device.bus == bus.name)
