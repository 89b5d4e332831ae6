"""`edge-agent scan`. The option that names the link chooses the protocol, whose part is imported only then."""

import argparse

from edge_agent.cli.line_options import add_line_options

CONFIG_HEAD = '\n[gateway]\nname = "gateway1"\n\n[mqtt]\nhost = "127.0.0.1"\n'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    link = parser.add_mutually_exclusive_group(required=True)
    add_line_options(parser, link, timeout="100ms")
    parser.add_argument("--units", default="1-32", help="ids to try, such as 1-247 or 1,5,10-20 (default: 1-32)")
    parser.add_argument("--json", action="store_true", help="print what was found as JSON, instead of a config")
    parser.epilog = "Baud, parity and framing are searched for unless given. Only reads are sent."


def run(args: argparse.Namespace) -> int:
    from edge_agent.cli.scan_modbus import scan_modbus

    return scan_modbus(args, CONFIG_HEAD)
