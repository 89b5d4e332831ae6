"""`edge-agent predict`."""

import argparse
import sys
from pathlib import Path

from edge_agent.cli.options.output_file import check_output
from edge_agent.cli.options.table import add_table_options, table_options
from edge_agent.cli.options.values import finite
from edge_agent.cli.overhead import prepare_long_run
from edge_agent.cli.progress import progress_bar
from edge_agent.core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="DIR", help="the model folder")
    add("file", type=Path, metavar="FILE", help="the recording; an estimator learns from any lab values in it")
    add("--high", type=finite, metavar="LIMIT", help="add the column `warning`: 1 while the daemon would warn")
    add("--out", required=True, type=Path, metavar="CSV", help="the file to write")
    add_table_options(parser)


def run(args: argparse.Namespace) -> None:
    prepare_long_run()
    from edge_agent.backtest.accuracy import score_predictions
    from edge_agent.backtest.predict import predict_table
    from edge_agent.backtest.predictions_file import write_predictions
    from edge_agent.backtest.report.words import ahead, amount
    from edge_agent.core.manifest import read_manifest
    from edge_agent.tables.read import read_table

    manifest = read_manifest(args.model)
    check_output("--out", args.out, [args.file])
    with progress_bar("predicting") as progress:
        table = read_table([args.file], table_options(args))
        for note in table.notes:
            print(note, file=sys.stderr)
        predictions = predict_table(args.model, table, args.high, progress)
    if not len(predictions.rows):
        raise UserError(args.file, "no row has a value for every input of the model", "See `edge-agent inspect`")
    write_predictions(predictions, table, args.out, warnings=args.high is not None)
    print(f"{args.out}: {len(predictions.rows)} {'forecasts' if manifest.steps else 'estimates'}")
    if all(table.find(target.name) is not None for target in manifest.targets):
        when = f" {ahead(manifest)} ahead" * bool(manifest.steps)
        for target, accuracy in zip(manifest.targets, score_predictions(predictions, table), strict=True):
            if (score := accuracy.at_horizon).count:
                print(
                    f"  {target.name}{when}: mean error {amount(score.mae, target.units)}; "
                    f'"no change" {amount(score.no_change_mae, target.units)}; the 90% band held {score.coverage:.0%}'
                )
