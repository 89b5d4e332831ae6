"""Predictions as a CSV file, with one line for each time, target and step."""

from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.backtest.predict import Predictions
from edge_agent.core.files import replacing, spreadsheet_text
from edge_agent.tables.table import Table, format_times


def write_predictions(predictions: Predictions, table: Table, out: Path, warnings: bool) -> None:
    entry, target, step = np.indices(predictions.value.shape).reshape(3, -1)
    names = [spreadsheet_text(each.name) for each in predictions.manifest.targets]
    columns = {
        "time": pd.Categorical.from_codes(entry, format_times(table.times[predictions.rows])),
        "target": pd.Categorical.from_codes(target, names),
        "step": step + bool(predictions.manifest.steps),
        **{name: getattr(predictions, name).ravel() for name in ("value", "low", "high")},
    }
    if warnings:
        columns["warning"] = predictions.warning[entry, target].astype(int)
    with replacing(out) as stream:
        pd.DataFrame(columns).to_csv(stream, index=False)
