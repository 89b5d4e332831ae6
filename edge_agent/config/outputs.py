"""The optional outputs. Each exists only when its table does."""

from edge_agent.config.values import Endpoint, Table


class Web(Table, frozen=True, kw_only=True):
    listen: Endpoint = Endpoint(("127.0.0.1", 8080))


class HomeAssistant(Table, frozen=True, kw_only=True):
    prefix: str = "homeassistant"


class Sparkplug(Table, frozen=True, kw_only=True):
    group: str


class ModbusServer(Table, frozen=True, kw_only=True):
    listen: Endpoint
