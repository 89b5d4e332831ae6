"""`edge-agent simulate` as a control."""

import argparse
import contextlib
from collections.abc import Iterator, Mapping

from edge_agent.cli.options.line import listen_address
from edge_agent.core.errors import UserError
from edge_agent.simulator.agent_config import agent_config
from edge_agent.simulator.playback import Playback


def add_control_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a control", "In place of the line, or beside it with --link or --tcp.")
    add = group.add_mutually_exclusive_group().add_argument
    add("--mtconnect", metavar="[HOST:]PORT", help="serve as an MTConnect agent; port 0 is any free one")
    add("--opcua", metavar="[HOST:]PORT", help="serve as an OPC UA server, without security")


@contextlib.contextmanager
def serve_control(
    playback: Playback, args: argparse.Namespace, gateway: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Yield where it is served, and the config that reads it."""
    for option in ("framing", "baud", "fault"):
        if getattr(args, option) and not (args.link or args.tcp):
            raise UserError(f"--{option}", "it is for Modbus, not a control", "Leave it out, or add --link or --tcp")
    if args.mtconnect:
        from edge_agent.simulator.servers.mtconnect_agent import serve_mtconnect

        key, serve, more = "mtconnect", serve_mtconnect, {}
    else:
        from edge_agent.sources.controls.opcua.source import require_asyncua

        require_asyncua("--opcua")
        from edge_agent.simulator.servers.opcua_server import serve_opcua

        key, serve, more = "opcua", serve_opcua, {"security": "none"}
    with contextlib.ExitStack() as stack:
        try:
            url = stack.enter_context(serve(playback, *listen_address(f"--{key}", getattr(args, key))))
        except OSError as error:
            raise UserError(f"--{key}", f"it cannot listen there ({error.strerror})", "Give another port") from None
        yield url, agent_config(playback, gateway, {key: url, **more})
