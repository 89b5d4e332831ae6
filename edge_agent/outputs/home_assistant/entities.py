"""The gateway as Home Assistant's devices and entities.

Templates and topics hold only ids made here, so a user's name is never more than a display name.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

import msgspec

from edge_agent import __version__
from edge_agent.core.alarm_kinds import ALARM_KINDS
from edge_agent.core.errors import UserError
from edge_agent.outputs.live import LiveState, Quality

LONGEST_STATE = 255
# Home Assistant refuses a unit that does not suit the class, so only exact spellings get one.
_UNITS_OF_CLASS = {
    "temperature": ("°C", "°F", "K"),
    "pressure": ("Pa", "hPa", "kPa", "bar", "mbar", "psi"),
    "current": ("A", "mA"),
    "voltage": ("V", "mV"),
    "power": ("W", "kW"),
    "frequency": ("Hz", "kHz"),
    "energy": ("Wh", "kWh", "MWh"),
}
CLASS_OF_UNIT = {unit: name for name, units in _UNITS_OF_CLASS.items() for unit in units}


def make_id(*parts: str) -> str:
    """Readable where the names are ASCII, and different for different names where they are not."""
    words = re.sub(r"[^A-Za-z0-9]+", "_", " ".join(parts)).strip("_")[:48]
    return f"{words or 'id'}_{hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:10]}"


def retained_filters(gateway: str, prefix: str) -> list[str]:
    return [f"{prefix}/+/{make_id('edge-agent', gateway)}/+/config", f"edge/{gateway}/home-assistant/+/available"]


@dataclass
class Entity:
    name: str
    state: Callable[[float], object]
    options: dict[str, Any] = field(default_factory=dict)
    platform: str = "sensor"
    needs_device: bool = False  # an alarm does not: it matters most when the device is dead


@dataclass
class EntityGroup:
    """One of Home Assistant's devices: a field device, a model, or the gateway itself. It has one state topic."""

    name: str
    id: str
    topic: str
    entities: dict[str, Entity] = field(default_factory=dict)

    def state(self, at: float) -> bytes:
        return msgspec.json.encode({id_: entity.state(at) for id_, entity in self.entities.items()})


class Inventory:
    def __init__(self, live: LiveState) -> None:
        assert live.config.home_assistant
        self._live, self._settings, self._gateway = live, live.config.home_assistant, live.config.gateway.name
        self.node = make_id("edge-agent", self._gateway)
        self.root = f"edge/{self._gateway}/home-assistant"
        self.groups: dict[str, EntityGroup] = {}  # by device or model; the gateway's own is ""
        self._taken: dict[str, tuple[str, ...]] = {}
        self._add("", ("count",), Entity("Active alarms", lambda at: len(live.standing())))
        self._add("", ("latest",), Entity("Latest alarm", self._latest_alarm))
        self._add("", ("action",), Entity("What to do", self._action))
        for name, point in live.points.items():
            for role, entity in self._point_entities(name):
                entity.needs_device = not point.estimated
                self._add(point.owner, (name, role), entity)
        for source, kinds in live.catalog.alarms.items():
            label = live.points[source].label if source in live.points else source
            for kind in kinds:
                title = f"{label} {kind.replace('-', ' ')} alarm"
                state = partial(self._alarm_state, source, kind)
                entity = Entity(title, state, {"device_class": "problem"}, "binary_sensor")
                self._add(self.owner_of(source), (source, kind, "alarm"), entity)

    def owner_of(self, source: str) -> str:
        return self._live.points[source].owner if source in self._live.points else ""

    def config_topic(self, id_: str, entity: Entity) -> str:
        return f"{self._settings.prefix}/{entity.platform}/{self.node}/{id_}/config"

    def config(self, owner: str, id_: str) -> bytes:
        group = self.groups[owner]
        entity = group.entities[id_]
        availability = [{"topic": f"edge/{self._gateway}/status"}]
        if entity.needs_device:
            availability.append({"topic": f"{group.topic}/available"})
        device = {"via_device": self.groups[""].id} if owner else {"model": "edge-agent", "sw_version": __version__}
        return msgspec.json.encode(
            {
                "name": entity.name,
                "unique_id": f"{self.node}_{id_}",
                "state_topic": f"{group.topic}/state",
                "value_template": f"{{{{ value_json.get('{id_}') }}}}",
                "expire_after": round(3 * self._settings.interval) + 15,
                "availability": availability,
                "availability_mode": "all",
                "device": {"identifiers": [group.id], "name": group.name, **device},
                "origin": {"name": "edge-agent", "sw_version": __version__},
                **entity.options,
            }
        )

    def _add(self, owner: str, key: tuple[str, ...], entity: Entity) -> None:
        if owner not in self.groups:
            id_ = self._claim(owner or "gateway", "device" if owner else "itself")
            self.groups[owner] = EntityGroup(
                f"{self._gateway} {owner}".strip(), f"{self.node}_{id_}", f"{self.root}/{id_}"
            )
        self.groups[owner].entities[self._claim(*key)] = entity

    def _claim(self, *key: str) -> str:
        id_ = make_id(*key)
        if (holder := self._taken.setdefault(id_, key)) != key:
            cause = f'"{key[0]}" and "{holder[0]}" get the same id, {id_}'
            raise UserError(f"{self._live.config.file}: [home_assistant]", cause, "Rename one")
        return id_

    def _point_entities(self, name: str) -> Iterator[tuple[str, Entity]]:
        live = self._live
        point = live.points[name]
        units = {"unit_of_measurement": point.units} if point.units else {}
        if point.units in CLASS_OF_UNIT:
            units["device_class"] = CLASS_OF_UNIT[point.units]
        # Energy is a meter's reading, and Home Assistant refuses to average one.
        state_class = "total_increasing" if units.get("device_class") == "energy" else "measurement"
        label, number = point.label, {"state_class": state_class, **units}
        yield "value", Entity(label, lambda at: live.value(name, at).value, number)
        if point.estimated:
            yield "low", Entity(f"{label} low", lambda at: live.value(name, at).low, number)
            yield "high", Entity(f"{label} high", lambda at: live.value(name, at).high, number)
            qualities = {"device_class": "enum", "options": get_args(Quality)}
            yield "quality", Entity(f"{label} quality", lambda at: live.value(name, at).quality, qualities)
        if point.has_recipes:
            yield "recipe", Entity(f"{label} recipe", lambda at: live.recipe(name) or "No recipe")
        if point.limits.off_when:
            running = Entity(
                f"{label} machine",
                lambda at: "OFF" if live.off(name) else "ON",
                {"device_class": "running"},
                "binary_sensor",
            )
            yield "running", running
        if name in live.catalog.forecasts:
            seconds = {"device_class": "duration", "unit_of_measurement": "s", "suggested_display_precision": 0}
            outlooks = {"device_class": "enum", "options": ["safe", "watch", "reaching-limit"]}
            yield "forecast", Entity(f"{label} forecast", lambda at: live.forecast(name, at).value, number)
            yield "time", Entity(f"{label} time to limit", lambda at: live.forecast(name, at).time_to_limit_s, seconds)
            yield "outlook", Entity(f"{label} outlook", partial(self._outlook, name), outlooks)
            if self._live.config.signals[name].advise:
                yield "advice", Entity(f"{label} advice", partial(self._advice, name))

    def _advice(self, name: str, at: float) -> str | None:
        advice = self._live.forecast(name, at).advice
        return self._live.advice_in_words(advice)[:LONGEST_STATE] if advice else None

    def _outlook(self, name: str, at: float) -> str | None:
        outlook = self._live.forecast(name, at).outlook
        return None if outlook == "unknown" else outlook

    def _alarm_state(self, source: str, kind: str, at: float) -> str:
        return "ON" if kind in self._live.active(source) else "OFF"

    def _latest_alarm(self, at: float) -> str:
        latest = max(self._live.standing(), key=lambda alarm: alarm.time, default=None)
        return latest.message[:LONGEST_STATE] if latest else "No alarms"

    def _action(self, at: float) -> str:
        urgent = self._live.standing()
        return f"{urgent[0].signal}: {ALARM_KINDS[urgent[0].kind].action}"[-LONGEST_STATE:] if urgent else "Nothing"
