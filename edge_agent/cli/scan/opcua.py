"""The first connection to a server, and its variables."""

import asyncio
import math
import sys
from collections import Counter
from pathlib import Path

from asyncua import ua
from msgspec.structs import asdict, replace

from edge_agent.cli.scan.control_config import ControlConfig, FoundSignal
from edge_agent.config.sections.controls import NodeName, OpcUaBus
from edge_agent.core.errors import UserError
from edge_agent.sources.controls.opcua.browse import MOST_NODES, Variable, list_variables
from edge_agent.sources.controls.opcua.credentials import create_certificate, load_credentials, thumbprints
from edge_agent.sources.controls.opcua.session import OpcUaSession, UntrustedServer
from edge_agent.sources.controls.polling import FaultReason

OBJECTS = NodeName(0, f"i={ua.ObjectIds.ObjectsFolder}")
CERT_FILE, KEY_FILE = "opcua-cert.der", "opcua-key.pem"


def scan(bus: OpcUaBus, folder: Path, root: NodeName | None) -> ControlConfig:
    if bus.security != "none" and not bus.cert_file:
        bus = _with_certificate(bus, folder.absolute())
    try:
        variables, whole = asyncio.run(_list(bus, root or OBJECTS))
    except UntrustedServer as error:
        sha256, sha1 = thumbprints(error.certificate)
        print(f"The server's certificate: {error.certificate.subject.rfc4514_string()!r}", file=sys.stderr)
        print(f"  SHA-1 thumbprint    {sha1}\n  SHA-256 thumbprint  {sha256}", file=sys.stderr)
        cure = f"If the control shows one of these thumbprints, scan again with --server-thumbprint {sha256}"
        raise UserError(error.place, error.cause, cure) from None
    notes = [f"Found by OPC UA: {len(variables)} variable{'s' * (len(variables) != 1)}."]
    if not whole:
        notes.append(f"It has over {MOST_NODES} nodes, and only the nearest are here. Choose a branch with --below.")
    keys = {key: value for key, value in asdict(bus).items() if value and key not in ("name", "timeout")}
    draft = ControlConfig({key: str(value) for key, value in keys.items()}, notes)
    uses = Counter(variable.path[-1] for variable in variables)
    signals = [_signal(each, uses[each.path[-1]] == 1) for each in sorted(variables, key=lambda each: each.path)]
    draft.devices.append(({"name": "plc"}, signals))
    return draft


def _with_certificate(bus: OpcUaBus, folder: Path) -> OpcUaBus:
    cert_file, key_file = folder / CERT_FILE, folder / KEY_FILE
    if not (cert_file.exists() or key_file.exists()):
        create_certificate(cert_file, key_file)
        print(f"Made the gateway's certificate, {cert_file}. The server must trust it.", file=sys.stderr)
    return replace(bus, cert_file=cert_file, key_file=key_file)


async def _list(bus: OpcUaBus, root: NodeName) -> tuple[list[Variable], bool]:
    session = OpcUaSession(bus)
    try:
        await session.open(load_credentials(bus))
        return await list_variables(session, session.resolve(root))
    finally:
        await session.close(politely=True)


def _signal(variable: Variable, unique: bool) -> FoundSignal:
    value, array = variable.value, isinstance(variable.value, list)
    first = value[0] if isinstance(value, list) and value else value
    usable = isinstance(first, int | float) and math.isfinite(first)
    keys: dict[str, object] = {"node": variable.node, "index": 0 if array else None, "units": variable.units}
    name = "_".join(variable.path[-1 if unique else -2 :])
    known = not isinstance(value, FaultReason) and (usable or not isinstance(first, float))
    return FoundSignal(name, keys, f"{'/'.join(variable.path)}: {value}", value if known else None, usable)
