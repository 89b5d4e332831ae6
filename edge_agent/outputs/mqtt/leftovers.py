"""Removes what stays retained when a gateway is renamed, or leaves Home Assistant."""

import asyncio

import msgspec

from edge_agent.config.settings import Config
from edge_agent.mqtt.uplink import Uplink
from edge_agent.outputs.state_files import read_state_file, save_state_file


class _SavedNames(msgspec.Struct):
    version: int = 1
    names: dict[str, set[str]] = {}  # each under which messages may be retained, with Home Assistant's topic filters


async def clear_leftovers(config: Config, uplink: Uplink) -> None:
    """A name is forgotten only once it has been cleared, so a restart or a dead broker merely puts that off."""
    name, file, own = config.gateway.name, config.gateway.state_dir / "mqtt.json", set[str]()
    if config.home_assistant:
        from edge_agent.outputs.home_assistant.entities import retained_filters

        own.update(retained_filters(name, config.home_assistant.prefix))
    saved = (await read_state_file(file, _SavedNames)).names
    used = saved | {name: saved.get(name, own) | own}
    if used != saved:
        await save_state_file(file, _SavedNames(names=used))
    if used != {name: own}:
        await asyncio.gather(*(uplink.clear(each, filters - own) for each, filters in used.items()))
        await save_state_file(file, _SavedNames(names={name: own}))
