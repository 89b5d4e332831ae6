"""The blocking part of connecting: files, DNS, TCP and TLS. Files are read each time, so a renewed one is picked up."""

import socket
import ssl
from pathlib import Path
from typing import cast

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edge_agent.config.sections.mqtt import Mqtt
from edge_agent.config.settings import Config
from edge_agent.core.errors import UnusableSecret, UserError

CONNECT_S = 5
LARGEST_INCOMING = 4 * 2**20  # paho holds a packet whole, so a version 5 broker is asked to drop larger ones


def dial(client: Client, settings: Mqtt) -> None:
    """Opens the client's socket and sends its CONNECT."""
    if settings.username is not None:
        client.username_pw_set(settings.username, _password(settings.password_path) if settings.password_path else None)
    if settings.encrypted:
        client.tls_set_context(_tls_context(settings))
    client.connect_timeout = CONNECT_S
    limits = None
    if client.protocol == MQTTv5:
        limits = Properties(PacketTypes.CONNECT)
        limits.MaximumPacketSize = LARGEST_INCOMING
    try:
        if client.connect(*settings.address, round(settings.keepalive), properties=limits):
            raise ConnectionResetError("the broker hung up")
    except ssl.SSLCertVerificationError:
        raise
    except OSError as error:
        cure = "Check host and port in [mqtt], and that the broker runs"
        if settings.encrypted and (isinstance(error, ssl.SSLError | ConnectionResetError) or "handshake" in str(error)):
            cure = "Check that this port speaks TLS, and whether it wants a client certificate in cert_file"
        raise ConnectionError(f"{explain(error)}. {cure}") from None
    cast(socket.socket, client.socket()).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def check_credentials(config: Config, in_service: bool = False) -> None:
    """Refuse files that could never work. A systemd credential exists only inside the service."""
    try:
        if path := config.mqtt.password_path if in_service else config.mqtt.password_file:
            _password(path)
        if config.mqtt.ca_file or config.mqtt.cert_file:
            _tls_context(config.mqtt)
    except UserError as error:
        raise UnusableSecret(f"{config.file}: [mqtt] {error.place}", error.cause, error.cure) from None


def explain(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        cure = "Check ca_file, that host is a name in the certificate, and this gateway's clock"
        return f"the broker's certificate was refused: {error.verify_message.rstrip('.')}. {cure}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or error}"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _password(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise UserError(path, f"the password cannot be read: {cause}", "Check the path and who may read it") from None


def _tls_context(settings: Mqtt) -> ssl.SSLContext:
    place = f"ca_file {settings.ca_file}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        # The default would refuse a plant's own authority for lacking a keyUsage extension.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            place = f"cert_file {settings.cert_file}" + (f", key_file {settings.key_file}" if settings.key_file else "")
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never prompt
    except OSError as error:
        cure = "Give readable PEM files, and a key that matches the certificate and has no passphrase"
        raise UserError(place, f"cannot be loaded: {error.strerror}", cure) from None
    return context
