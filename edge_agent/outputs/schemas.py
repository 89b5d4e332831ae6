"""JSON Schemas of the config and of every MQTT payload, made from the types that read and write them."""

import functools
import inspect
import operator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from edge_agent.config.protocols import PROTOCOLS
from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.settings import Settings
from edge_agent.config.values import Duration, Endpoint, Size
from edge_agent.core.commands import VERBS, Reply
from edge_agent.core.events import Alarm, Estimate, Forecast, Reading, SignalState
from edge_agent.core.health import Health

# Named after the level below edge/<gateway>/.
SCHEMAS: dict[str, Any] = {
    "config": Settings,
    "readings": Reading,
    "backlog": list[Reading],
    "forecast": Forecast,
    "estimate": Estimate,
    "alarm": Alarm,
    "events": Alarm,
    "state": SignalState,
    "health": Health,
    "reply": Reply,
    **{f"command-{verb}": command for verb, command in VERBS.items()},
}


def render_schema(name: str) -> str:
    schema = _config_schema() if name == "config" else msgspec.json.schema(SCHEMAS[name])
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"edge-agent {name}", **schema}
    return msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"


class _AnyBus:
    """Stands for a [[bus]] of any protocol, since msgspec has no untagged union of structs."""


def _config_schema() -> dict[str, Any]:
    buses = [_as_written(protocol.bus) for protocol in PROTOCOLS if protocol.bus]
    any_bus = {"anyOf": msgspec.json.schema_components(buses)[0]}
    (root, *_), tables = msgspec.json.schema_components([_as_written(Settings), *buses], schema_hook=lambda _: any_bus)
    return root | {"$defs": tables}


def _as_written(kind: Any) -> Any:
    """A config type as it stands in TOML, where durations, sizes and paths are text and nothing is null."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is BaseBus:
        return _AnyBus
    if origin in (Union, UnionType):
        return functools.reduce(operator.or_, (_as_written(each) for each in arguments if each is not NoneType))
    if origin in (tuple, list, dict):
        return origin[tuple(map(_as_written, arguments))]
    if kind is Path:
        return Annotated[str, msgspec.Meta(description="A path. A relative one starts at the config's folder.")]
    if origin is None and hasattr(kind, "parse"):
        return Annotated[str, msgspec.Meta(description=inspect.getdoc(kind))]
    return _table_as_written(kind) if isinstance(kind, type) and issubclass(kind, msgspec.Struct) else kind


@functools.cache
def _table_as_written(table: Any) -> type:
    fields = [(field.encode_name, _as_written(field.type), _default(field)) for field in msgspec.structs.fields(table)]
    namespace = {"__doc__": table.__doc__}
    return msgspec.defstruct(table.__name__, fields, namespace=namespace, kw_only=True, forbid_unknown_fields=True)


def _default(field: msgspec.structs.FieldInfo) -> Any:
    default = field.default
    if isinstance(default, Duration):
        return f"{default:.10g}s"
    if isinstance(default, Size):
        return f"{default / 1e6:g}MB"
    if isinstance(default, Path | Endpoint):
        return str(default)
    if not field.required and default in (None, msgspec.NODEFAULT):
        return msgspec.field(default_factory=lambda: None)  # optional, with no default to show
    return default
