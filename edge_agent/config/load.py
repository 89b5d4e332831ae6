"""A TOML file into a `Config`."""

import os
from pathlib import Path
from types import GenericAlias
from typing import Any

import msgspec
from msgspec.structs import force_setattr

from edge_agent.config.checks.references import check_references
from edge_agent.config.checks.wiring import check_wiring
from edge_agent.config.error_messages import explain, refuse_non_finite
from edge_agent.config.profiles import expand_profiles
from edge_agent.config.protocols import bus_type
from edge_agent.config.settings import Config, Settings
from edge_agent.config.staleness import lifetime_s
from edge_agent.config.toml_file import read_toml
from edge_agent.config.values import Duration


def load_config(file: Path) -> Config:
    return build_config(read_toml(file), file)


def build_config(document: dict[str, Any], file: Path) -> Config:
    """Validate a parsed document. Relative paths start at the folder of `file`."""

    def decode(kind: Any, value: object) -> object:
        if not isinstance(value, str):
            raise ValueError(f"{value!r} is not text. " + ("Write a path in quotes" if kind is Path else kind.__doc__))
        if kind is Path:
            if not value or min(value) < " ":
                raise ValueError(f"{value!r} is no path. Write one, with / between its folders")
            # Links stay unresolved: a replugged adapter comes back behind the same link.
            return Path(os.path.abspath(file.parent / value))  # noqa: PTH100
        return kind.parse(value)

    expand_profiles(document, file)
    if isinstance(document.get("gateway"), dict):
        document["gateway"].setdefault("state_dir", "state")
    refuse_non_finite(document, file)
    root = _settings_type(document)
    try:
        settings = msgspec.convert(document, root, dec_hook=decode)
    except msgspec.ValidationError as error:
        raise explain(error, document, root, file) from None
    config = Config(file=file, **msgspec.structs.asdict(settings))
    check_references(config)
    check_wiring(config)
    for name, formula in config.formulas.items():  # a result holds for as long as its inputs do
        lifetime = min(lifetime_s(config.device_of(each), config.signals[each]) for each in formula.inputs)
        lifetime += config.device_of(name).poll
        force_setattr(config.signals[name], "max_age", Duration(max(lifetime, config.signals[name].max_age)))
    return config


def _settings_type(document: dict[str, Any]) -> Any:
    """`Settings`, with each [[bus]] typed by its own protocol."""
    if not isinstance(buses := document.get("bus"), list) or not buses:
        return Settings
    field = "bus", GenericAlias(tuple, tuple(map(bus_type, buses)))
    return msgspec.defstruct("Settings", [field], bases=(Settings,), frozen=True, kw_only=True)
