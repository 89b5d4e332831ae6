"""`edge-agent run`."""

import argparse
import signal
import sys
from pathlib import Path

from edge_agent.cli.overhead import import_structlog, use_one_blas_thread


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--skip-broken-models",
        action="store_true",
        help="start without a model, source or output that cannot work, and raise an alarm, so that limits are watched",
    )


def run(args: argparse.Namespace) -> None:
    # Until the loop takes these over, a stop is still a clean one and a reload is no reason to die.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    use_one_blas_thread()
    import_structlog()
    from edge_agent.daemon.service import serve

    serve(args.config, args.skip_broken_models)
