"""`edge-agent backup`."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    parser.add_argument("--out", type=Path, required=True, metavar="ZIP")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--with-secrets", action="store_true", help="also save the password, key and token files")
    kind.add_argument("--template", action="store_true", help="for other gateways: no name, history or secrets")


def run(args: argparse.Namespace) -> None:
    from edge_agent.config.load import load_config
    from edge_agent.store.backup.create import back_up, save_template

    config = load_config(args.config)
    count, left_out = save_template(config, args.out) if args.template else back_up(config, args.out, args.with_secrets)
    cure = "Give each gateway its own" if args.template else "Keep it elsewhere, or add --with-secrets"
    print(f"Saved {count} files in {args.out}", file=sys.stderr)
    for path in left_out:
        print(f"Left out the secret {path}. {cure}", file=sys.stderr)
