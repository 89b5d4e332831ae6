"""`edge-agent simulate` as Modbus slaves."""

import argparse
import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from edge_agent.cli.options.line import listen_address
from edge_agent.core.errors import UserError, suggest
from edge_agent.simulator.agent_config import agent_config
from edge_agent.simulator.playback import Playback, devices_of
from edge_agent.simulator.servers.slave_faults import FAULT_HELP, parse_faults
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_pty, serve_tcp


def add_modbus_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the line", "Modbus RTU on a pseudo-terminal, unless told otherwise.").add_argument
    add("--tcp", metavar="[HOST:]PORT", help="serve Modbus TCP; port 0 is any free one")
    add("--link", type=Path, metavar="PATH", help="a fixed name for the pseudo-terminal")
    add("--framing", choices=("rtu", "ascii", "tcp"), help="default: rtu on a pseudo-terminal, tcp on a port")
    add("--baud", type=int, metavar="N", help="make frames take their time on the wire (default: 19200; none on TCP)")
    add("--fault", action="append", default=[], metavar="UNIT:FAULTS", help=FAULT_HELP)


@contextlib.contextmanager
def serve_modbus(playback: Playback, args: argparse.Namespace, gateway: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield where it is served, in words, and the config that reads it."""
    units = ", ".join(f"{device.unit} ({device.name})" for device in devices_of(playback.recording))
    with _serving(playback, args) as link:
        yield f"{link.get('serial') or link['tcp']}. Units: {units}", agent_config(playback, gateway, link)


@contextlib.contextmanager
def _serving(playback: Playback, args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Yield the keys of a `[[bus]]` that reaches the slaves."""
    if args.tcp and args.link:
        raise UserError("--link", "it names a pseudo-terminal, and --tcp has none", "Give one of the two")
    if not args.tcp and args.framing == "tcp":
        raise UserError("--framing", "tcp needs a port", "Add --tcp PORT")
    if args.baud is not None and not 300 <= args.baud <= 4_000_000:
        raise UserError("--baud", f"{args.baud} is out of range", "Give 300 to 4000000")
    framing = args.framing or ("tcp" if args.tcp else "rtu")
    slaves = Slaves(playback.units(), framing, args.baud or (None if args.tcp else 19200))
    for unit, faults in map(parse_faults, args.fault):
        if unit not in slaves.units:
            raise UserError("--fault", f"there is no unit {unit}", suggest(str(unit), map(str, slaves.units)))
        slaves.faults[unit] = faults
    keys = {"baud": slaves.baud, "framing": args.framing}
    if args.tcp:
        with serve_tcp(slaves, *listen_address("--tcp", args.tcp)) as endpoint:
            yield {"tcp": str(endpoint), **keys}
    else:
        with serve_pty(slaves) as terminal, _linked(args.link, terminal) as path:
            yield {"serial": str(path), **keys}


@contextlib.contextmanager
def _linked(link: Path | None, terminal: Path) -> Iterator[Path]:
    if link is None:
        yield terminal
        return
    try:
        # A killed simulator's link leads to a pseudo-terminal that is gone, or that has just become ours.
        if (
            link.is_symlink()
            and link.readlink().parent == terminal.parent
            and (link.readlink() == terminal or not link.exists())
        ):
            link.unlink()
        link.symlink_to(terminal)
    except OSError as error:
        raise UserError(link, f"the link cannot be made ({error.strerror})", "Give --link another path") from None
    try:
        yield link.absolute()
    finally:
        link.unlink(missing_ok=True)
