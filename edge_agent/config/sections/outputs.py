"""The optional outputs. Each exists only when its table does."""

import ipaddress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from edge_agent.config.values import Duration, Endpoint, TomlTable


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_topic(key: str, text: str, reserved: str = "/+#") -> None:
    if not 0 < len(text) <= 128 or not text.isprintable() or set(text) & set(reserved):
        raise ValueError(f"{key} becomes part of MQTT topics. Write 1 to 128 characters, without {' '.join(reserved)}")


class Web(TomlTable, frozen=True, kw_only=True):
    """The live page and Prometheus metrics."""

    listen: Endpoint = Endpoint(("127.0.0.1", 8080))
    token_file: Path | None = None
    history: Duration | None = None  # how far back the charts go; three forecast horizons if unset
    commands: bool = False  # acknowledge, shelve and enter lab values on the page

    def __post_init__(self) -> None:
        if self.token_file is None and not is_loopback(self.listen.host):
            raise ValueError(
                f'listen = "{self.listen}" can be reached from the network, so it needs a token. '
                'Add token_file = "web.token", and make that file with: openssl rand -hex 16 > web.token'
            )
        if self.history is not None and not 10 <= self.history <= 86400:
            raise ValueError('history is out of range. Write a duration from "10s" to "24h"')


class HomeAssistant(TomlTable, frozen=True, kw_only=True):
    """Home Assistant MQTT discovery."""

    prefix: str = "homeassistant"
    interval: Duration = Duration(5)  # between states; an alarm goes at once

    def __post_init__(self) -> None:
        _check_topic("prefix", self.prefix, reserved="+#")
        if not 1 <= self.interval <= 300:
            raise ValueError('interval is out of range. Write a duration from "1s" to "5m"')


class Sparkplug(TomlTable, frozen=True, kw_only=True):
    """A Sparkplug B 3.0 edge node, named after the gateway, on the broker of `[mqtt]`."""

    group: str
    primary_host: str | None = None
    host_keepalive: Duration = Duration(60)  # the primary host's own, which decides how late its will comes

    def __post_init__(self) -> None:
        _check_topic("group", self.group)
        if self.primary_host is not None:
            _check_topic("primary_host", self.primary_host)
        if not 1 <= self.host_keepalive <= 3600:
            raise ValueError('host_keepalive is out of range. Write a duration from "1s" to "1h"')


class ModbusServer(TomlTable, frozen=True, kw_only=True):
    """Read-only input registers for a PLC or CNC."""

    listen: Endpoint
    addresses: dict[str, Annotated[int, Meta(ge=0, le=65535)]] = field(default_factory=dict)  # chosen by hand
    automatic: bool = True  # serve the other signals too, each at the address that its name gives
    low_word_first: bool = False
