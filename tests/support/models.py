"""Small recordings to train on, and model folders whose answers are known without training."""

import numpy as np
from scipy.signal import lfilter

from edge_agent.core.manifest import MODEL_FILE, Column, Manifest, Target, write_manifest
from edge_agent.tables.table import Table
from edge_agent.training.data.features import newest
from edge_agent.training.graph import Graph

START = 1_700_000_000.0


def table_of(period_s=10.0, times=None, **columns):
    values = np.column_stack(list(columns.values())).astype(float)
    times = period_s * np.arange(len(values)) if times is None else np.asarray(times, float)
    return Table(tuple(columns), values, START + times, period_s)


def heating(rows, seed=0, extra=0.0):
    """A lag of 20 rows behind a load that steps at random. It stays under 62 unless `extra` heats it."""
    random = np.random.default_rng(seed)
    load = np.repeat(random.uniform(0, 100, rows // 15 + 1), 15)[:rows]
    heat = 45 + lfilter([0, 0.05], [1, -0.95], 0.3 * (load - 50)) + extra
    return {"heat": heat + random.normal(0, 0.05, rows), "load": load}


def write_csv(path, table):
    stamps = np.datetime_as_string((table.times * 1000).astype("datetime64[ms]"), timezone="UTC")
    lines = [",".join(("time", *table.names))]
    lines += [
        ",".join((stamp, *("" if np.isnan(v) else f"{v:.4f}" for v in row)))
        for stamp, row in zip(stamps, table.values, strict=True)
    ]
    path.write_text("\n".join(lines) + "\n")
    return path


def handmade(folder, steps=3, gain=0.0, window=8, **changes):
    """Forecasts heat + gain * load at every step, or with no steps estimates heat as gain * load."""
    target = Target(name="heat", units="°C", low=0, high=100, spread=[1.0] * max(steps, 1), error=0.1)
    inputs = [Column(name="load", units="%", low=0, high=100)]
    settings = {"targets": [target], "inputs": inputs, "steps": steps, "step_s": 10, "window": window} | changes
    manifest = Manifest(method="handmade", **settings)
    graph = Graph(len(manifest.columns), window)
    value = newest(graph) @ (
        np.array(np.broadcast_arrays(np.ones(steps), gain, 0)) if steps else gain * np.eye(len(manifest.columns) + 1, 1)
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MODEL_FILE).write_bytes(graph.build({"value": (value, [max(steps, 1)])}).SerializeToString())
    write_manifest(manifest, folder)
    return folder
