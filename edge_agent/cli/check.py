"""`edge-agent check`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")


def run(args: argparse.Namespace) -> None:
    from edge_agent.daemon.prepared_config import prepare_config
    from edge_agent.outputs.hub import describe
    from edge_agent.sources.running import describe_sources
    from edge_agent.store.capacity import describe_capacity

    prepared = prepare_config(args.config)
    config, catalog = prepared.config, prepared.pipeline.catalog
    lines = [f"{args.config} is valid. Devices: {len(config.device)}, signals: {len(config.signals)}."]
    lines += describe_sources(config)
    served: dict[str, list[str]] = {}
    for signal, model in catalog.forecasts.items():
        served.setdefault(model, []).append(signal)
    lines += [f"Forecast by {model}: {', '.join(signals)}" for model, signals in served.items()]
    if catalog.estimates:
        lines.append(f"Estimated: {', '.join(catalog.estimates)}")
    print(*lines, describe_capacity(config), *describe(config, catalog), sep="\n")
