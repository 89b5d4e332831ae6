"""Device profiles: register maps kept as data."""

from pathlib import Path
from typing import Any

import msgspec

from edge_agent.config.error_messages import explain
from edge_agent.config.sections.device import Device, Signal
from edge_agent.config.toml_file import read_toml
from edge_agent.config.values import Duration, TomlTable
from edge_agent.core.errors import UserError, suggest

SHIPPED = Path(__file__).with_name("devices")


class Profile(TomlTable, frozen=True, kw_only=True):
    description: str = ""
    source: str = ""  # where its facts came from
    choose_channels: bool = False  # unused inputs give plausible values, so none is read unless listed
    timeout: Duration | None = None
    pause: Duration | None = None
    max_registers: int | None = None
    max_gap: int | None = None
    channel: tuple[Signal, ...]


def shipped_profiles() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def expand_profiles(document: dict[str, Any], file: Path) -> None:
    """Rewrite each device that names a profile as the plain device that it stands for."""
    devices = document.get("device")
    for device in devices if isinstance(devices, list) else ():
        # Whatever has the wrong form here is reported when the whole document is validated.
        if isinstance(device, dict) and isinstance(device.get("profile"), str):
            place = f'{file}: device "{device.get("name", "")}"'
            profile = _read(device["profile"], file.parent, place)
            chosen, own = device.get("channels"), device.get("signal", [])
            if chosen is None and profile.get("choose_channels"):
                cause = "this device's unused inputs can give plausible readings"
                raise UserError(place, cause, "List those that are wired, as in channels = [1, 2]")
            if isinstance(chosen, list | None) and isinstance(own, list):
                channels = profile["channel"]
                if chosen is not None:
                    channels = [_choose(entry, channels, f"{place}, channels") for entry in chosen]
                device["signal"] = channels + own
            for key in profile.keys() & set(Device.__struct_fields__):
                device.setdefault(key, profile[key])


def _read(name: str, folder: Path, place: str) -> dict[str, Any]:
    """A profile's document, checked, with the keys under [every_channel] copied into each channel."""
    if name.endswith(".toml"):
        path = folder / name
    elif name.lower() in shipped_profiles():
        path = SHIPPED / f"{name.lower()}.toml"
    else:
        cure = suggest(name, [*shipped_profiles(), "your-own-file.toml"])
        raise UserError(f"{place}, profile", f'there is no profile "{name}"', cure)
    profile = read_toml(path)
    if isinstance(profile.get("every_channel"), dict) and isinstance(profile.get("channel"), list):
        shared = profile.pop("every_channel")
        profile["channel"] = [shared | each if isinstance(each, dict) else each for each in profile["channel"]]
    try:
        msgspec.convert(profile, Profile, dec_hook=lambda kind, value: kind.parse(str(value)))
    except msgspec.ValidationError as error:
        raise explain(error, profile, Profile, path) from None
    return profile


def _choose(entry: object, channels: list[dict[str, Any]], place: str) -> dict[str, Any]:
    """The signal for one entry of `channels`: a number, a name, or a table with `channel` and signal keys."""
    keys = dict(entry) if isinstance(entry, dict) else {"channel": entry}
    wanted = keys.pop("channel", None)
    if wanted is None:
        raise UserError(place, "an entry names no channel", 'Write it as { channel = 1, name = "bearing" }')
    for number, channel in enumerate(channels, 1):
        if str(wanted) in (str(number), channel["name"]):
            return channel | keys
    names = ", ".join(channel["name"] for channel in channels)
    raise UserError(
        place, f"the profile has no channel {wanted!r}", f"Count from 1 to {len(channels)}, or use a name: {names}"
    )
