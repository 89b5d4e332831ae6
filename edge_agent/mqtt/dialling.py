"""The blocking part of connecting: files, DNS, TCP and TLS. Files are read each time, so a renewed one is picked up."""

import socket
import ssl
from pathlib import Path

from edge_agent.config.delivery import Mqtt
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError

CONNECT_S = 5


def dial(settings: Mqtt) -> tuple[socket.socket, str | None]:
    """An open link to the broker, and the password."""
    password = _password(settings.password_path) if settings.password_path else None
    try:
        link = socket.create_connection(settings.address, CONNECT_S)
    except OSError as error:
        raise ConnectionError(f"{explain(error)}. Check host and port in [mqtt], and that the broker runs") from None
    try:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if settings.encrypted:
            link = _tls_context(settings).wrap_socket(link, server_hostname=settings.host)
    except BaseException as error:
        link.close()
        if isinstance(error, OSError) and not isinstance(error, ssl.SSLCertVerificationError):
            cure = "Check that this port speaks TLS, and whether it wants a client certificate in cert_file"
            raise ConnectionError(f"{explain(error)}. {cure}") from None
        raise
    return link, password


def check_credentials(config: Config) -> None:
    """Refuse files that could never work. A systemd credential exists only inside the service, so it is not checked."""
    try:
        if config.mqtt.password_file:
            _password(config.mqtt.password_file)
        if config.mqtt.ca_file or config.mqtt.cert_file:
            _tls_context(config.mqtt)
    except UserError as error:
        raise UserError(f"{config.file}: [mqtt] {error.place}", error.cause, error.cure) from None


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
        # From Python 3.13 on, the default would refuse a plant's own authority for lacking a keyUsage extension.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            place = f"cert_file {settings.cert_file}" + (f", key_file {settings.key_file}" if settings.key_file else "")
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")  # never prompt
    except OSError as error:
        cure = "Give readable PEM files, and a key that matches the certificate and has no passphrase"
        raise UserError(place, f"cannot be loaded: {error.strerror}", cure) from None
    return context
