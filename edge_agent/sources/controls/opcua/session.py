"""One session with a server. It only ever reads and browses."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509

from edge_agent.config.sections.controls import NodeName, OpcUaBus
from edge_agent.core.errors import UserError
from edge_agent.modbus.decode import shortest
from edge_agent.sources.controls.opcua.credentials import Credentials, thumbprints
from edge_agent.sources.controls.polling import FaultReason, LastingRefusal, link_error

PORT = 4840
SESSION_TIMEOUT_S = 30  # a PLC has few sessions, so one that a broken link leaves behind must lapse soon
KEEP_ALIVE_S = 8
LARGEST_REPLY = 4 * 2**20
MOST_NODES_A_READ = 500  # decoding more at once would hold up the other buses
POLICIES = (  # strongest first
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyBasic256Sha256,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
)
MODES = {"encrypt": ua.MessageSecurityMode.SignAndEncrypt, "sign": ua.MessageSecurityMode.Sign}
_TRUST_GATEWAY = "Trust the gateway's certificate on the server, and check both clocks"
_CHECK_LOGIN = "Give a username and password, or a user certificate, that the server accepts"
_CURES = {
    "BadCertificate": _TRUST_GATEWAY,
    "BadSecurityChecksFailed": _TRUST_GATEWAY,
    "BadIdentityToken": _CHECK_LOGIN,
    "BadUser": _CHECK_LOGIN,
    "BadTooManySessions": "Close another client, or allow more sessions",
}

logging.getLogger("asyncua").setLevel(logging.CRITICAL + 1)  # what matters reaches us as an exception


class UntrustedServer(LastingRefusal):
    def __init__(self, bus: OpcUaBus, certificate: x509.Certificate) -> None:
        self.certificate = certificate
        cause = "its certificate is not the trusted one" if bus.thumbprint else "its certificate is not trusted yet"
        sha256, sha1 = thumbprints(certificate)
        cure = f'If the control shows the same thumbprint (SHA-1 {sha1}), set server_thumbprint = "{sha256}"'
        super().__init__(bus.opcua, cause, cure)


class OpcUaSession:
    """Each method raises `UserError` when it fails, and the session is then of no further use."""

    def __init__(self, bus: OpcUaBus) -> None:
        self._bus, parts = bus, urlsplit(bus.opcua)
        url = bus.opcua if parts.port else bus.opcua.replace(parts.netloc, f"{parts.netloc.rstrip(':')}:{PORT}", 1)
        self.client = Client(url, bus.timeout, watchdog_intervall=KEEP_ALIVE_S)
        self.client.name = self.client.description = "edge-agent"
        self.client.application_uri = self.client.product_uri = "urn:edge-agent"
        self.client.session_timeout, self.client.max_messagesize = 1000 * SESSION_TIMEOUT_S, LARGEST_REPLY
        self.client.connection_lost_callback = self._hang_up
        self.namespaces: list[str] = []
        self._most_nodes = MOST_NODES_A_READ

    async def open(self, credentials: Credentials) -> None:
        client = self.client
        with self.explained():
            await self._secure(credentials)
            if self._bus.username:
                client.set_user(self._bus.username)
                client.set_password(credentials.password or "")
            if credentials.user:
                client.user_certificate, client.user_private_key = credentials.user
            try:
                await client.connect()
            except AssertionError, ConnectionError:  # how asyncua meets a secure channel that is refused
                if self._bus.security == "none":
                    raise
                raise LastingRefusal(
                    self._bus.opcua, "the server broke off the secure connection", _TRUST_GATEWAY
                ) from None
        limit = ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead
        [namespaces] = await self.read([value_of(ua.NodeId(ua.ObjectIds.Server_NamespaceArray))])
        [most] = await self.read([value_of(ua.NodeId(limit))])
        self.namespaces = namespaces if isinstance(namespaces, list) else []
        if isinstance(most, int) and 0 < most < MOST_NODES_A_READ:
            self._most_nodes = most

    async def close(self, politely: bool) -> None:
        if not politely:
            self.client.disconnect_socket()
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self.client.disconnect(), 1)
        self.client.disconnect_socket()

    def resolve(self, node: NodeName) -> ua.NodeId:
        """A namespace's index may change when the server restarts. An unknown one gives a node that none has."""
        index = node.namespace
        if isinstance(index, str):
            index = self.namespaces.index(index) if index in self.namespaces else 0xFFFF
        return ua.NodeId.from_string(f"ns={index};{node.identifier}")

    async def read(self, nodes: Sequence[ua.ReadValueId]) -> list[object]:
        """Each value as plain Python, or `FaultReason` with the name of its status."""
        found: list[object] = []
        with self.explained():
            for first in range(0, len(nodes), self._most_nodes):
                part = list(nodes[first : first + self._most_nodes])
                request = ua.ReadParameters(
                    MaxAge=0, TimestampsToReturn=ua.TimestampsToReturn.Neither, NodesToRead=part
                )
                results = await self.client.uaclient.read(request)
                if len(results) != len(part):
                    raise ua.UaError(f"{len(results)} values came for {len(part)} nodes")
                found += map(_plain, results)
        return found

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        url = self._bus.opcua
        try:
            yield
        except UserError:
            raise
        except ua.UaStatusCodeError as error:
            name = _status_name(error.code)
            if cure := next((cure for start, cure in _CURES.items() if name.startswith(start)), None):
                raise LastingRefusal(url, f"the server refused the gateway ({name})", cure) from None
            raise UserError(url, f"the server answered {name}", "See the server's own log") from error
        except OSError as error:
            raise link_error(url, error, self._bus.timeout) from error
        except Exception as error:  # asyncua raises all kinds at a reply that it cannot decode
            cure = "Check that the address is that of an OPC UA server"
            raise UserError(url, f"its reply was not understood ({error!r:.200})", cure) from None

    async def _hang_up(self, _: Exception) -> None:
        """After a failed keep-alive asyncua counts as disconnected, and would never close its socket."""
        self.client.disconnect_socket()

    async def _secure(self, credentials: Credentials) -> None:
        """The list of endpoints comes unsigned, so it can choose the policy but never lower the mode."""
        bus, endpoints = self._bus, await self.client.connect_and_get_server_endpoints()
        offered = {each.SecurityPolicyUri: each for each in endpoints if each.SecurityMode == MODES.get(bus.security)}
        if bus.security == "none" and any(each.SecurityMode == ua.MessageSecurityMode.None_ for each in endpoints):
            return
        policy = next((policy for policy in POLICIES if policy.URI in offered), None)
        if policy is None:
            names = {f"{each.SecurityMode.name} {each.SecurityPolicyUri.rpartition('#')[2]}" for each in endpoints}
            listed = ", ".join(sorted(name.replace("None_ ", "") for name in names))
            cure = "Turn on Basic256Sha256 with SignAndEncrypt on the server, or choose another security"
            raise LastingRefusal(bus.opcua, f'it does not offer security "{bus.security}", only: {listed:.300}', cure)
        certificate = uacrypto.x509_from_der(offered[policy.URI].ServerCertificate)
        if bus.thumbprint not in thumbprints(certificate):
            raise UntrustedServer(bus, certificate)
        if not (own := credentials.gateway):
            raise LastingRefusal(bus.opcua, "the gateway has no certificate", "Make one with `edge-agent scan --opcua`")
        self.client.application_uri = own.uri
        self.client.security_policy = policy(certificate, own.certificate, own.key, MODES[bus.security])
        self.client.uaclient.set_security(self.client.security_policy)


def value_of(node: ua.NodeId) -> ua.ReadValueId:
    return ua.ReadValueId(NodeId=node, AttributeId=ua.AttributeIds.Value)


def _status_name(code: int) -> str:
    """Its low 16 bits are flags."""
    return ua.StatusCode(code & 0xFFFF0000).name


def _plain(result: ua.DataValue) -> object:
    if result.StatusCode and result.StatusCode.value >> 30:  # uncertain or bad
        return FaultReason(_status_name(result.StatusCode.value))
    variant = result.Value
    if variant is None or (value := variant.Value) is None:
        return FaultReason("the node has no value")
    if variant.VariantType is ua.VariantType.Float:
        return list(map(_float32, value)) if isinstance(value, list) else shortest(value)
    return value.Text if isinstance(value, ua.LocalizedText) else value


def _float32(element: object) -> object:
    return shortest(element) if isinstance(element, float) else element
