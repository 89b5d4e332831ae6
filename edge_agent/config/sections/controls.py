"""The `[[bus]]` of a CNC control or a PLC: MTConnect and OPC UA."""

import re
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from edge_agent.config.sections.bus import BaseBus
from edge_agent.config.values import Duration, check_between, credential_path, refuse_keys

Security = Literal["encrypt", "sign", "none"]

_NODE = re.compile(
    r"(?:ns=(?P<index>\d{1,5});|nsu=(?P<uri>[^;]+);)?"
    r"(?P<identifier>i=(?P<number>\d{1,10})|s=.{1,4096}|g=[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
    r"|b=(?=.)(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)"
)


class NodeName(NamedTuple):
    """An OPC UA node id, as it is written."""

    namespace: int | str  # its index, or its URI
    identifier: str  # such as "s=Spindle.Load"


def parse_node(text: str) -> NodeName:
    match = _NODE.fullmatch(text)
    if not match or int(match["index"] or 0) >= 2**16 or int(match["number"] or 0) >= 2**32:
        raise ValueError('node is not a node id. Write it as "ns=2;s=Spindle.Load", as `edge-agent scan` lists it')
    return NodeName(match["uri"] or int(match["index"] or 0), match["identifier"])


def _check_url(key: str, url: str, schemes: tuple[str, ...], example: str) -> None:
    if "@" in url:  # and it is not repeated in the message
        raise ValueError(f"{key} holds a login, which would show in logs and alarms. Remove it from the address")
    try:
        parts = urlsplit(url)
        sound = parts.scheme in schemes and (parts.hostname or "").encode("idna") and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.isprintable() or " " in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f'{key} is not a plain {schemes[0]}:// address. Write it as "{example}"')


class ControlBus(BaseBus, frozen=True, kw_only=True):
    timeout: Duration = Duration(4)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("timeout", self.timeout, 0.05, 60)


class MtConnectBus(ControlBus, frozen=True, kw_only=True):
    mtconnect: str
    ca_file: Path | None = None  # for https, in place of the system's authorities

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_url("mtconnect", self.mtconnect, ("http", "https"), "http://cnc:5000")
        if urlsplit(self.mtconnect).scheme == "http":
            refuse_keys(self, ("ca_file",), "without https")


class OpcUaBus(ControlBus, frozen=True, kw_only=True):
    opcua: str
    security: Security = "encrypt"
    server_thumbprint: str | None = None  # SHA-256 or SHA-1 of the one certificate that is trusted
    cert_file: Path | None = None  # the gateway's own
    key_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None
    password_credential: str | None = None  # the name in the unit's LoadCredential=
    user_cert_file: Path | None = None  # a login by certificate
    user_key_file: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_url("opcua", self.opcua, ("opc.tcp",), "opc.tcp://plc:4840")
        if self.security == "none":
            refuse_keys(self, ("server_thumbprint", "cert_file", "key_file"), 'with security = "none"')
        if self.server_thumbprint is not None and not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", self.thumbprint):
            raise ValueError("server_thumbprint is not 40 or 64 hex digits. Copy it from `edge-agent scan`")
        if self.password_file and self.password_credential:
            raise ValueError("there are two passwords. Give either password_file or password_credential")
        if self.password_path and not self.username:
            raise ValueError("a password needs a login name. Add username")
        if self.username and self.user_cert_file:
            raise ValueError("there are two logins. Give either username or user_cert_file")
        for certificate, key in (("cert_file", "key_file"), ("user_cert_file", "user_key_file")):
            if (getattr(self, certificate) is None) != (getattr(self, key) is None):
                raise ValueError(f"a certificate needs its private key. Give both {certificate} and {key}")

    @property
    def thumbprint(self) -> str:
        return re.sub(r"[\s:]", "", self.server_thumbprint or "").lower()

    @property
    def password_path(self) -> Path | None:
        if self.password_credential is None:
            return self.password_file
        return credential_path(self.password_credential)
