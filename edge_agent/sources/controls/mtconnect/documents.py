"""An agent's XML. Versions 1.x and 2.x differ in their namespace, which is ignored."""

import contextlib
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

UNAVAILABLE = "UNAVAILABLE"
LEVELS = ("NORMAL", "WARNING", "FAULT", UNAVAILABLE)  # of a condition; the last that stands counts


class DocumentError(Exception):
    """Its text follows "the reply"."""


class _PrologEnds(Exception):
    pass


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _sequence(element: Element) -> int:
    text = element.get("sequence", "")
    return int(text) if text.isdecimal() and len(text) <= 20 else 0


def parse(data: bytes, expected: str) -> Element:
    try:
        _refuse_doctype(data := data.lstrip())
        root = ElementTree.fromstring(data)
    except (expat.ExpatError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise DocumentError(f"is not sound XML ({error})") from None
    if _tag(root) == "MTConnectError":
        codes = [each.get("errorCode") for each in root.iter() if "errorCode" in each.attrib]
        words = " ".join(word for text in (*codes, *root.itertext()) for word in (text or "").split())
        raise DocumentError(f"is an error ({words[:200]})")
    if _tag(root) != expected:
        raise DocumentError(f"is no {expected} document")
    return root


def _refuse_doctype(data: bytes) -> None:
    """Entities can only be declared in a DOCTYPE, and that can only stand before the first element."""

    def on_doctype(*_: object) -> None:
        raise DocumentError("has a DOCTYPE, which MTConnect never has")

    def on_element(*_: object) -> None:
        raise _PrologEnds

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = on_doctype, on_element
    with contextlib.suppress(_PrologEnds):
        parser.Parse(data, True)


class Machine:
    """One machine's part of a reply to `current`."""

    def __init__(self, stream: Element) -> None:
        self.name, self.uuid = stream.get("name", ""), stream.get("uuid", "")
        self.values: dict[str, str] = {}  # by data item id
        self.ids: dict[str, list[str]] = {}  # by data item name, which need not be unique
        self.availability: str | None = None  # the id of that data item
        latest: dict[str, Element] = {}
        for component in stream:
            for group in component:
                if _tag(group) == "Condition":
                    latest |= self._take_conditions(group)
                    continue
                for each in group:
                    item = each.get("dataItemId", "")
                    if item not in latest or _sequence(each) >= _sequence(latest[item]):
                        latest[item], self.values[item] = each, (each.text or "").strip()
            if component.get("component") == "Device" and (found := component.find("*/{*}Availability")) is not None:
                self.availability = found.get("dataItemId", "")
        for item, each in latest.items():
            self.ids.setdefault(each.get("name", item), []).append(item)
        self.lost = self.availability is not None and self._is_lost(latest, latest[self.availability])

    def find(self, item: str) -> list[str]:
        return [item] if item in self.values else self.ids.get(item, [])

    def _take_conditions(self, group: Element) -> dict[str, Element]:
        """A condition may have several faults at once, each with its own code."""
        standing: dict[str, dict[str | None, str]] = {}
        latest = {}
        for each in sorted(group, key=_sequence):
            item, level = each.get("dataItemId", ""), _tag(each).upper()
            code = each.get("conditionId") or each.get("nativeCode")
            if level not in LEVELS:
                continue
            if level == UNAVAILABLE or (level == "NORMAL" and not code) or self.values.get(item) == UNAVAILABLE:
                standing[item] = {}
            standing.setdefault(item, {})[code] = level
            latest[item], self.values[item] = each, max(standing[item].values(), key=LEVELS.index)
        return latest

    def _is_lost(self, latest: dict[str, Element], availability: Element) -> bool:
        """Some adapters leave the last values standing when they lose the control, and some never send availability.

        What tells them apart is whether any value has arrived since.
        """
        if self.values[availability.get("dataItemId", "")] != UNAVAILABLE:
            return False
        since, time = _sequence(availability), availability.get("timestamp")
        return not any(
            self.values[item] != UNAVAILABLE
            and _sequence(each) > since
            and each.get("timestamp") != time
            and not _tag(each).startswith("Asset")
            and _tag(each) != "Normal"
            for item, each in latest.items()
        )


def read_current(data: bytes) -> list[Machine]:
    return [Machine(stream) for stream in parse(data, "MTConnectStreams").iterfind("{*}Streams/{*}DeviceStream")]


class DataItem(NamedTuple):
    id: str
    name: str | None
    category: str
    type: str
    units: str | None


def read_probe(data: bytes) -> dict[str, list[DataItem]]:
    """By machine. From 1.7 on an agent describes itself too, as an `Agent`, which is left out."""
    machines = parse(data, "MTConnectDevices").iterfind("{*}Devices/{*}Device")
    return {each.get("name", ""): list(map(_data_item, each.iterfind(".//{*}DataItem"))) for each in machines}


def _data_item(item: Element) -> DataItem:
    kind = " ".join(filter(None, (item.get("type"), item.get("subType"))))
    return DataItem(item.get("id", ""), item.get("name"), item.get("category", ""), kind, item.get("units"))
