"""Devices whose signals are a server's nodes."""

import itertools
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from msgspec.structs import replace

from edge_agent.config.sections.controls import OpcUaBus, parse_node
from edge_agent.config.sections.device import Device
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError
from edge_agent.sources.controls.polling import ControlReply, ControlSource, FaultReason, LastingRefusal

if TYPE_CHECKING:
    from edge_agent.sources.controls.opcua.session import OpcUaSession

# What a server says of every node when the machine behind it is gone.
LOST = frozenset(
    ("BadCommunicationError", "BadNoCommunication", "BadNotConnected", "UncertainNoCommunicationLastUsableValue")
)
SECURITY = {"encrypt": "signed and encrypted", "sign": "signed, not encrypted", "none": "neither signed nor encrypted"}


def require_asyncua(place: object) -> None:
    if not find_spec("asyncua"):
        cure = 'Install the [opcua] extra: in the checkout, pip install ".[opcua]", or use install.sh'
        raise UserError(place, "asyncua is not installed", cure)


class OpcUaSource(ControlSource[OpcUaBus]):
    """It reads, and does not subscribe: a subscription is as silent when it has died as when nothing changes."""

    def __init__(self, config: Config, bus: OpcUaBus, devices: tuple[Device, ...]) -> None:
        super().__init__(config, bus, devices)
        self._place = f'{config.file}: bus "{bus.name}"'
        require_asyncua(self._place)
        self._session: OpcUaSession | None = None

    def describe(self) -> list[str]:
        from edge_agent.sources.controls.opcua.credentials import load_credentials

        bus = self.bus
        if bus.security != "none" and not (bus.server_thumbprint and bus.cert_file):
            cause = "a secure connection needs server_thumbprint, cert_file and key_file"
            raise UserError(self._place, cause, f"Get them from `edge-agent scan --opcua {bus.opcua}`")
        load_credentials(replace(bus, password_credential=None))  # a credential exists only inside the service
        login = bus.username or (bus.user_cert_file and bus.user_cert_file.name) or "anonymous"
        nodes = sum(len(device.signal) for device in self.devices)
        return [f'Bus "{bus.name}": OPC UA at {bus.opcua}, {SECURITY[bus.security]}, as {login}. Nodes: {nodes}.']

    async def read(self, devices: Sequence[Device]) -> list[ControlReply]:
        if self._session:
            try:
                return await self._read(self._session, devices)
            except UserError as error:
                await self._drop()
                if isinstance(error, LastingRefusal) or isinstance(error.__cause__, TimeoutError):
                    raise
        try:  # a session that lapsed, or a server that restarted between two polls, costs no reading
            return await self._read(await self._open(), devices)
        except UserError:
            await self._drop()
            raise

    async def close(self) -> None:
        await self._drop(politely=True)

    async def _open(self) -> OpcUaSession:
        from edge_agent.sources.controls.opcua.credentials import load_credentials
        from edge_agent.sources.controls.opcua.session import OpcUaSession, value_of

        session = self._session = OpcUaSession(self.bus)
        await session.open(load_credentials(self.bus))
        self._nodes = {
            device.name: [value_of(session.resolve(parse_node(signal.node or ""))) for signal in device.signal]
            for device in self.devices
        }
        return session

    async def _drop(self, politely: bool = False) -> None:
        session, self._session = self._session, None
        if session:
            await session.close(politely)

    async def _read(self, session: OpcUaSession, devices: Sequence[Device]) -> list[ControlReply]:
        raws = iter(await session.read([node for device in devices for node in self._nodes[device.name]]))
        return [self._reply(list(itertools.islice(raws, len(device.signal)))) for device in devices]

    def _reply(self, raws: list[object]) -> ControlReply:
        if all(isinstance(raw, FaultReason) and raw in LOST for raw in raws):
            cure = "Check that the control is on, and its link to the server"
            return ControlReply(
                raws, str(UserError(self.bus.opcua, f"the server has lost the control ({raws[0]})", cure))
            )
        return ControlReply(raws)
