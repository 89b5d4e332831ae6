"""`edge-agent restore`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backup", type=Path, metavar="ZIP")
    parser.add_argument("--config", type=Path, metavar="PATH", help="a file or folder (default: where it was)")
    parser.add_argument("--name", help="for a template: the name of this gateway")
    parser.add_argument("--force", action="store_true", help="replace files that differ; the old ones are kept")


def run(args: argparse.Namespace) -> None:
    from edge_agent.store.backup.restore import restore

    restored = restore(args.backup, args.config, args.force, args.name)
    lines = [f"Wrote {path}" for path in restored.written]
    lines += [f"Kept the former file as {path}" for path in restored.kept]
    lines += [f"Still needed: {path}, a secret that the backup does not hold" for path in restored.missing]
    if args.name:
        lines.append("Check each [[bus]]: its port or address is still that of the first gateway")
    print(*lines, f"Restored. Next: edge-agent check --config {restored.config}", sep="\n")
