"""`[mqtt]`."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from edge_agent.config.values import Duration, TomlTable, credential_path
from edge_agent.core.commands import VERBS
from edge_agent.core.errors import suggest

PLAIN_PORT, TLS_PORT = 1883, 8883
AWS_IOT_RATE = 100  # it drops what a connection publishes beyond this, and does not say so when connecting


class Mqtt(TomlTable, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1, max_length=253)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None  # 1883, or 8883 with TLS
    version: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: Annotated[str, Meta(min_length=1, max_length=256)] | None = None
    qos: Literal[0, 1] = 1  # of live readings, forecasts and estimates; all else is always 1
    keepalive: Duration = Duration(10)
    max_rate: Annotated[float, Meta(ge=1, le=100_000)] | None = None  # messages a second
    username: Annotated[str, Meta(max_length=4096)] | None = None
    password_file: Path | None = None
    password_credential: str | None = None  # the name in the unit's LoadCredential=
    tls: bool | None = None  # on with port 8883 or any certificate
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    commands: tuple[str, ...] = ()  # the verbs that are allowed

    def __post_init__(self) -> None:
        if "/" in self.host or self.host.count(":") == 1 or self.host.split() != [self.host]:
            raise ValueError('host is a bare name or address. Write host = "broker.plant" and port = 1883')
        if not 2 <= self.keepalive <= 3600:
            raise ValueError('keepalive is out of range. Give "2s" to "1h"')
        if self.password_file and self.password_credential:
            raise ValueError("there are two passwords. Give either password_file or password_credential")
        if (self.password_file or self.password_credential) and self.username is None:
            raise ValueError("a password needs a login name. Add username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file has no certificate to go with it. Add cert_file")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("certificates are given, but tls = false. Remove one or the other")
        for verb in self.commands:
            if verb not in VERBS:
                raise ValueError(f'"{verb}" is not a command. {suggest(verb, VERBS)}')

    @property
    def encrypted(self) -> bool:
        return bool(self.ca_file or self.cert_file or self.port == TLS_PORT) if self.tls is None else self.tls

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (TLS_PORT if self.encrypted else PLAIN_PORT)

    @property
    def rate_limit(self) -> float | None:
        on_aws_iot = ".iot." in self.host and self.host.endswith((".amazonaws.com", ".amazonaws.com.cn"))
        return self.max_rate or (AWS_IOT_RATE if on_aws_iot else None)

    @property
    def password_path(self) -> Path | None:
        if self.password_credential is None:
            return self.password_file
        return credential_path(self.password_credential)
