"""Sparkplug B payloads. Only the fields in use are declared, so there is no generated code to keep."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

REBIRTH = "Node Control/Rebirth"
INT32, INT64, DOUBLE, BOOLEAN, STRING = 3, 4, 10, 11, 12
QUALITY_BAD, QUALITY_GOOD = 0, 192

_VALUE_FIELDS = {INT64: "long_value", DOUBLE: "double_value", BOOLEAN: "boolean_value", STRING: "string_value"}
# Message -> field -> number and type. A type in a list is repeated.
_SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, ["Metric"]), "seq": (3, "uint64")},
    "Metric": {
        "name": (1, "string"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "long_value": (11, "uint64"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
    },
    "PropertySet": {"keys": (1, ["string"]), "values": (2, ["PropertyValue"])},
    "PropertyValue": {"type": (1, "uint32"), "int_value": (3, "uint32"), "string_value": (8, "string")},
}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message, fields in _SCHEMA.items():
        declared = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            label, kind = ("LABEL_REPEATED", kind[0]) if isinstance(kind, list) else ("LABEL_OPTIONAL", kind)
            typed = {"type_name": f".{kind}"} if kind in _SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            declared.field.add(name=name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


_Payload = _payload_class()


class Metric(NamedTuple):
    name: str
    datatype: int
    value: float | str | None
    time_ms: int
    quality: int | None = None  # sent with a null, and with the good value that ends it
    units: str | None = None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def encode(metrics: Iterable[Metric], seq: int | None, historical: bool = False) -> bytes:
    payload = _Payload(timestamp=now_ms(), seq=seq)
    add = payload.metrics.add
    for name, datatype, value, time_ms, quality, units in metrics:
        metric = add()
        metric.name, metric.timestamp, metric.datatype = name, time_ms, datatype
        if value is None:
            metric.is_null = True
        else:
            setattr(metric, _VALUE_FIELDS[datatype], value)
        if historical:
            metric.is_historical = True
        if quality is not None:
            metric.properties.keys.append("Quality")
            metric.properties.values.add(type=INT32, int_value=quality)
        if units:
            metric.properties.keys.append("engUnit")
            metric.properties.values.add(type=STRING, string_value=units)
    return payload.SerializeToString()


def asks_for_rebirth(command: bytes) -> bool:
    try:
        return any(metric.name == REBIRTH and metric.boolean_value for metric in _Payload.FromString(command).metrics)
    except DecodeError, UnicodeDecodeError:
        return False
