"""The kinds of value that a config holds.

A table's `__post_init__` refuses with `ValueError("cause. Cure")`; the loader adds the file and the place.
"""

import ipaddress
import os
import re
from pathlib import Path
from typing import Self

from msgspec import Struct

from edge_agent.core.text.durations import format_duration, parse_duration

LONGEST_NAME = 64
LARGEST_SIZE = 1e15
LONGEST_DURATION_S = 100 * 365 * 86400
_BYTES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


class TomlTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A TOML table. Subclasses repeat `frozen=True, kw_only=True`."""


class Duration(float):
    """Seconds, written as "200ms", "1s", "10m", "2h" or "30d"."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if (seconds := parse_duration(text)) > LONGEST_DURATION_S:
            raise ValueError('that is over 100 years. Write a duration such as "30d"')
        return cls(seconds)


class Size(int):
    """Bytes, written as "500MB" or "2GiB"."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmg]i?b)\s*", text.lower())
        if not match:
            raise ValueError(f'"{text}" is not a size. Write a number and a unit, such as "500MB"')
        if (size := float(match[1]) * _BYTES[match[2]]) > LARGEST_SIZE:
            raise ValueError('that is more than any disk holds. Write a size such as "500MB"')
        return cls(size)


class Endpoint(tuple[str, int]):
    """A host and a port, written as "host:502"."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", text.strip())
        if not match or not 0 < int(match[3]) < 65536:
            raise ValueError(f'"{text}" is not a host and port. Write it as "192.168.1.20:502"')
        check_host(match[1] or match[2])
        return cls((match[1] or match[2], int(match[3])))

    @property
    def host(self) -> str:
        return self[0]

    @property
    def port(self) -> int:
        return self[1]

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def check_host(host: str) -> None:
    """Refuse what no resolver takes, and what it takes for another address: 192.168.001.010 is read as octal."""
    try:
        if ":" in host or re.fullmatch(r"[\d.]+", host):
            ipaddress.ip_address(host)
        else:
            host.encode("idna")
    except ValueError:
        raise ValueError(
            f'"{host}" is neither a host name nor an IP address. '
            "Write an address as four numbers up to 255 with no leading zeros, such as 192.168.1.20"
        ) from None


def check_between(key: str, seconds: float | None, least: float, most: float) -> None:
    if seconds is not None and not least <= seconds <= most:
        bounds = f"{format_duration(least)} to {format_duration(most)}"
        raise ValueError(f"{key} is {format_duration(seconds)}, which is out of bounds. Choose from {bounds}")


def refuse_keys(table: TomlTable, keys: tuple[str, ...], why: str) -> None:
    """A key that would be ignored is a mistake."""
    defaults = dict(zip(reversed(table.__struct_fields__), reversed(table.__struct_defaults__), strict=False))
    for key in keys:
        if getattr(table, key) not in (defaults[key], {}):
            raise ValueError(f"{key} has no meaning {why}. Remove it")


def credential_path(name: str) -> Path:
    """Where systemd puts what a unit's LoadCredential= names."""
    return Path(os.environ.get("CREDENTIALS_DIRECTORY", "/etc/credstore"), name)


def check_name(name: str, key: str = "name") -> None:
    """Names become MQTT topic levels, and "." joins a device's to a signal's. Any script is welcome."""
    if not 0 < len(name) <= LONGEST_NAME or name != name.strip():
        raise ValueError(f"{key} must be 1 to {LONGEST_NAME} characters, with no space at either end. Change it")
    if bad := sorted({char for char in name if char in "/+#." or not char.isprintable()}):
        raise ValueError(
            f"{key} holds {' '.join(map(repr, bad))}, but it becomes part of MQTT topics, where / + # and "
            'control characters are reserved and "." joins device and signal. Use "-" or "_" instead'
        )
