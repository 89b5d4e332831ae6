"""`edge-agent demo`."""

import argparse
import asyncio
import math

from edge_agent.core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, metavar="N", help="stop after N seconds (default: at Ctrl-C)")
    parser.add_argument("--mqtt-port", type=int, metavar="P", help="the broker's port (default: 1883, or a free one)")
    parser.add_argument("--web-port", type=int, metavar="P", help="the page's port (default: 8080, or a free one)")


def run(args: argparse.Namespace) -> int:
    if args.seconds is not None and not 0 < args.seconds < math.inf:
        raise UserError("--seconds", f"{args.seconds:g} is not a length of time", "Give a number above 0, such as 60")
    for option, port in (("--mqtt-port", args.mqtt_port), ("--web-port", args.web_port)):
        if port is not None and not 0 <= port <= 65535:
            raise UserError(option, f"{port} is not a port", "Give a number from 1024 to 65535")
    from edge_agent.simulator.demo.show import show

    return asyncio.run(show(args.seconds, args.mqtt_port, args.web_port))
