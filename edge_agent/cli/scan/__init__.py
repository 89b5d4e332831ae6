"""`edge-agent scan`. The option that names the link chooses the protocol, whose part is imported only then."""

import argparse

from edge_agent.cli.options.line import add_line_options
from edge_agent.cli.scan.controls import add_control_options, scan_control

MODBUS_TIMEOUT = "100ms"
CONFIG_HEAD = '\n[gateway]\nname = "gateway1"\n\n[mqtt]\nhost = "127.0.0.1"\n'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    link = parser.add_mutually_exclusive_group(required=True)
    link.add_argument("--mtconnect", metavar="URL", help="an MTConnect agent, such as http://cnc:5000")
    link.add_argument("--opcua", metavar="URL", help="an OPC UA server, such as opc.tcp://plc:4840")
    add_line_options(parser, link, timeout=MODBUS_TIMEOUT)
    parser.set_defaults(timeout=None)  # a control has a longer one of its own
    parser.add_argument("--units", default="1-32", help="ids to try, such as 1-247 or 1,5,10-20 (default: 1-32)")
    parser.add_argument("--json", action="store_true", help="print what was found as JSON, instead of a config")
    add_control_options(parser)
    parser.epilog = "Baud, parity and framing are searched for unless given. Only reads are sent."


def run(args: argparse.Namespace) -> int:
    if args.mtconnect is not None or args.opcua is not None:
        return scan_control(args, CONFIG_HEAD)
    from edge_agent.cli.scan.modbus import scan_modbus

    args.timeout = args.timeout or MODBUS_TIMEOUT
    return scan_modbus(args, CONFIG_HEAD)
