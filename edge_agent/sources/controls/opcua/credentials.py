"""Certificates, keys and the password."""

import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from edge_agent.config.sections.controls import OpcUaBus
from edge_agent.core.system.files import replacing
from edge_agent.sources.controls.polling import LastingRefusal

VALID_FROM = datetime(2000, 1, 1, tzinfo=UTC)  # a PLC's clock has often never been set
VALID_FOR = timedelta(days=20 * 365)
LARGEST_FILE = 2**16
_PEM = b"-----BEGIN"


class KeyPair(NamedTuple):
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey

    @property
    def uri(self) -> str | None:
        """A server wants the client to call itself by this name."""
        names = (each.value for each in self.certificate.extensions)
        alternative = next((each for each in names if isinstance(each, x509.SubjectAlternativeName)), None)
        return next(iter(alternative.get_values_for_type(x509.UniformResourceIdentifier) if alternative else ()), None)


class Credentials(NamedTuple):
    gateway: KeyPair | None
    user: KeyPair | None
    password: str | None


def load_credentials(bus: OpcUaBus) -> Credentials:
    gateway = _load_pair(bus.cert_file, bus.key_file)
    if gateway and not gateway.uri:
        raise LastingRefusal(bus.cert_file, "it names no application URI", "Let `edge-agent scan` make a certificate")
    password = None
    if path := bus.password_path:
        try:
            password = _read(path).decode("utf-8-sig").rstrip("\r\n")
        except UnicodeError:
            raise LastingRefusal(path, "the password is not UTF-8 text", "Save it as UTF-8") from None
    return Credentials(gateway, _load_pair(bus.user_cert_file, bus.user_key_file), password)


def thumbprints(certificate: x509.Certificate) -> tuple[str, str]:
    """SHA-256, and the SHA-1 that most controls display."""
    return certificate.fingerprint(hashes.SHA256()).hex(), certificate.fingerprint(hashes.SHA1()).hex()


def create_certificate(cert_file: Path, key_file: Path) -> None:
    """A self-signed application instance certificate, as OPC 10000-6, 6.2.2 describes it."""
    key, host = rsa.generate_private_key(65537, 2048), socket.gethostname()
    subject = {NameOID.COMMON_NAME: f"edge-agent@{host}"[:64], NameOID.ORGANIZATION_NAME: "edge-agent"}
    name = x509.Name([x509.NameAttribute(*each) for each in subject.items()])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), VALID_FROM, datetime.now(UTC) + VALID_FOR
    )
    usage = dict.fromkeys(("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"), True)
    usage |= dict.fromkeys(("key_agreement", "crl_sign", "encipher_only", "decipher_only"), False)
    for extension in (
        x509.SubjectAlternativeName([x509.UniformResourceIdentifier(f"urn:{host}:edge-agent"), x509.DNSName(host)]),
        x509.BasicConstraints(ca=False, path_length=None),
        x509.KeyUsage(key_cert_sign=True, **usage),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()),
    ):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.KeyUsage))
    # The installer's config folder hands its group to new files, and that is how the service reads them.
    shared = key_file.parent.is_dir() and key_file.parent.stat().st_mode & 0o2000
    with replacing(key_file, 0o640 if shared else 0o600) as file:
        encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        file.write(key.private_bytes(*encoding))
    with replacing(cert_file) as file:
        file.write(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise LastingRefusal(
            path, f"it cannot be read ({error.strerror})", "Check the path and who may read it"
        ) from None
    if len(data) > LARGEST_FILE:
        raise LastingRefusal(path, "it is too large for a certificate, key or password", "Check the path")
    return data


def _load_pair(cert_file: Path | None, key_file: Path | None) -> KeyPair | None:
    if not cert_file or not key_file:
        return None
    try:
        data = _read(cert_file)
        certificate = (x509.load_pem_x509_certificate if _PEM in data else x509.load_der_x509_certificate)(data)
    except ValueError:
        raise LastingRefusal(cert_file, "it is not a certificate", "Give one in PEM or DER") from None
    try:
        data = _read(key_file)
        key = (serialization.load_pem_private_key if _PEM in data else serialization.load_der_private_key)(data, None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        raise LastingRefusal(
            key_file, "it is not an open private key", "Give one in PEM or DER, with no passphrase"
        ) from None
    if not isinstance(key, rsa.RSAPrivateKey) or key.public_key() != certificate.public_key():
        raise LastingRefusal(
            key_file, f"it is not the RSA key of {cert_file.name}", "Give the two that belong together"
        )
    return KeyPair(certificate, key)
