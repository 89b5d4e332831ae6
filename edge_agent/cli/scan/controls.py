"""`edge-agent scan --mtconnect` and `--opcua`. The options mirror the keys of the control's `[[bus]]`."""

import argparse
import sys
from pathlib import Path
from typing import get_args

from edge_agent.cli.options.line import convert_bus, given_keys
from edge_agent.config.sections.controls import MtConnectBus, OpcUaBus, Security, parse_node
from edge_agent.core.errors import UserError

_KEYS = {*MtConnectBus.__struct_fields__, *OpcUaBus.__struct_fields__} - {"name", "timeout", "password_credential"}


def add_control_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a control").add_argument
    add("--ca-file", metavar="FILE", help="the authority of an MTConnect agent on https")
    add("--security", choices=get_args(Security), help="of OPC UA (default: encrypt, which also signs)")
    add("--server-thumbprint", metavar="HEX", help="of the server certificate to trust; a first scan shows it")
    add("--certificates", type=Path, default=Path(), metavar="DIR", help="where the gateway's certificate is kept")
    add("--cert-file", metavar="FILE", help="a certificate of your own for the gateway, with --key-file")
    add("--key-file", metavar="FILE")
    add("--username", metavar="NAME")
    add("--password-file", metavar="FILE")
    add("--user-cert-file", metavar="FILE", help="log in by certificate, with --user-key-file")
    add("--user-key-file", metavar="FILE")
    add("--below", metavar="NODE", help="list only this branch of an OPC UA server")


def scan_control(args: argparse.Namespace, config_head: str) -> int:
    keys = given_keys(args) | {key: value for key in sorted(_KEYS) if (value := getattr(args, key)) is not None}
    kind = MtConnectBus if args.mtconnect is not None else OpcUaBus
    if foreign := [key for key in keys if key not in kind.__struct_fields__]:
        raise UserError(f"--{foreign[0].replace('_', '-')}", "it is for another protocol", "Leave it out")
    if kind is MtConnectBus:
        from edge_agent.cli.scan import mtconnect

        draft = mtconnect.scan(convert_bus(keys, MtConnectBus))
    else:
        from edge_agent.sources.controls.opcua.source import require_asyncua

        require_asyncua("--opcua")
        from edge_agent.cli.scan import opcua

        try:
            root = parse_node(args.below) if args.below else None
        except ValueError:
            raise UserError("--below", "it is not a node id", 'Write it as "ns=2;s=Spindle"') from None
        draft = opcua.scan(convert_bus(keys, OpcUaBus), args.certificates, root)
    if "timeout" in keys:
        draft.bus["timeout"] = keys["timeout"]
    found = any(signals for _, signals in draft.devices)
    if args.json:
        print(draft.as_json())
    elif found:
        print(draft.as_config(config_head), end="")
    if not found:
        print("edge-agent: the control answered, but shows no values. Check what it makes public.", file=sys.stderr)
    return 0 if found else 1
