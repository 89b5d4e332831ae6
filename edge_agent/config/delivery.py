"""`[mqtt]` and `[history]`."""

from typing import Annotated

from msgspec import Meta

from edge_agent.config.values import Duration, Size, Table


class Mqtt(Table, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] = 1883
    commands: tuple[str, ...] = ()  # the verbs that are allowed


class History(Table, frozen=True, kw_only=True):
    max_size: Size = Size(500_000_000)
    retention: Duration = Duration(90 * 86400)
