"""`edge-agent backup`."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument("--out", type=Path, required=True, metavar="ZIP")
    parser.add_argument("--with-secrets", action="store_true", help="also save the password, key and token files")


def run(args: argparse.Namespace) -> None:
    from edge_agent.config.load import load_config
    from edge_agent.store.backup import back_up

    count, left_out = back_up(load_config(args.config), args.out, args.with_secrets)
    print(f"Saved {count} files in {args.out}", file=sys.stderr)
    for path in left_out:
        print(f"Left out the secret {path}. Keep it elsewhere, or add --with-secrets", file=sys.stderr)
