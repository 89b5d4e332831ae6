"""What a scan found on a control, as a config to start from. All its texts come from the control."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from edge_agent.config.values import LONGEST_NAME
from edge_agent.core.text.toml_writer import table

BUS = "control"


@dataclass
class FoundSignal:
    name: str
    keys: dict[str, object]  # of its table in a config
    about: str
    value: object  # None: it has none now
    usable: bool  # as a number, with these keys


@dataclass
class ControlConfig:
    bus: dict[str, object]
    notes: list[str]
    devices: list[tuple[dict[str, object], list[FoundSignal]]] = field(default_factory=list)

    def as_json(self) -> str:
        devices = [
            keys | {"signals": [{"name": each.name, **each.keys, "value": each.value} for each in signals]}
            for keys, signals in self.devices
        ]
        return json.dumps({"bus": self.bus, "devices": devices}, default=str)

    def as_config(self, head: str) -> str:
        return "\n".join(self._lines(head))

    def _lines(self, head: str) -> Iterator[str]:
        yield from (f"# {_one_line(note)}" for note in self.notes)
        yield "# Keep the signals that you need. One behind a # has no number now; text needs `states`."
        yield head
        yield table("[[bus]]", name=BUS, **self.bus)
        devices: set[str] = set()
        for keys, signals in self.devices:
            named = keys | {"name": _free_name(str(keys["name"]), devices), "bus": BUS, "poll": "1s"}
            lines, names = ["[[device]]", *_pairs(named), "signal = ["], set[str]()
            for each in signals:
                pairs = ", ".join(_pairs({"name": _free_name(each.name, names), **each.keys}))
                lines.append(f"  {'' if each.usable else '# '}{{ {pairs} }},  # {_one_line(each.about):.100}")
            mark = "" if any(each.usable for each in signals) else "# "
            yield "".join(f"{mark}{line}\n" for line in (*lines, "]"))


def _pairs(keys: Mapping[str, object]) -> Iterator[str]:
    for key, value in keys.items():
        quoted = key if key.isidentifier() else json.dumps(key)
        if isinstance(value, dict):
            yield f"{quoted} = {{ {', '.join(_pairs(value))} }}"
        elif value is not None:
            yield f"{quoted} = {json.dumps(value, ensure_ascii=not str(value).isprintable())}"


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _free_name(wanted: str, taken: set[str]) -> str:
    stem = re.sub(r"[^\w-]+", "_", wanted).strip("_")[-(LONGEST_NAME - 5) :] or "value"
    name = next(name for number in count(1) if (name := f"{stem}_{number}" if number > 1 else stem) not in taken)
    taken.add(name)
    return name
