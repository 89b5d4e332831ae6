"""`edge-agent suggest`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from edge_agent.cli.options.history import add_span_options, open_span
from edge_agent.cli.options.table import add_table_options, table_options
from edge_agent.cli.progress import progress_bar
from edge_agent.core.errors import UserError

if TYPE_CHECKING:
    from edge_agent.config.settings import Config
    from edge_agent.tables.table import Table

MOST_STEPS = 60_000  # of the history


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, nargs="*", metavar="DATA", help="a recording; without one, the gateway's history is read")
    add("--config", type=Path, metavar="FILE", help="gives the signals' names and units, and where the history is")
    add_span_options(parser, since="7d")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    from edge_agent.backtest.suggest.proposal import suggest_settings
    from edge_agent.backtest.suggest.series import series_of
    from edge_agent.config.load import load_config
    from edge_agent.daemon.log_setup import configure_logs

    configure_logs("warning")
    config = load_config(args.config) if args.config else None
    if args.data:
        from edge_agent.tables.read import read_table

        table = read_table(args.data, table_options(args))
    elif config:
        table = _stored(config, args)
    else:
        raise UserError("suggest", "there is nothing to learn from", "Give a data file, or --config for its history")
    for note in table.notes:
        print(note, file=sys.stderr)
    with progress_bar("trying the settings") as progress:
        text = suggest_settings(table, series_of(table, config), progress)
    print(text, end="")


def _stored(config: Config, args: argparse.Namespace) -> Table:
    """The highest reading in each step, so that no peak is lost. Steps without any are left out, as in a file."""
    import numpy as np

    from edge_agent.store.reading.period import read_steps
    from edge_agent.tables.table import Table

    ends, extremes = read_steps(open_span(config, args)[0], config, config.signals, MOST_STEPS)
    if len(ends) < 2 or not extremes:
        raise UserError(config.gateway.state_dir, "it holds no readings in that time", "Widen --since and --until")
    values = np.column_stack([high for _, high in extremes.values()])
    rows = np.isfinite(values).any(axis=1)
    return Table(tuple(extremes), values[rows], ends[rows], round(ends[1] - ends[0], 6), source="the history")
