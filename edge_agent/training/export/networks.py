"""A fitted model into ONNX files, proved against the model itself."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.core.manifest import AHEAD_FILE, MODEL_FILE, Manifest
from edge_agent.inference.runner import EMBEDDING, MEMBERS, NEXT, SPREAD, VALUE, Runner
from edge_agent.inference.session import open_session
from edge_agent.inference.window import RESTART
from edge_agent.training.calibration.embedding import OWN_ANSWER, default_embedding
from edge_agent.training.data.problem import FittedModel, Problem
from edge_agent.training.data.samples import Samples
from edge_agent.training.graph import Affine, Graph, concat

PROOF_SAMPLES, TOLERANCE = 300, 0.01  # of the outputs' scale


@dataclass(frozen=True, eq=False)
class RawOutputs:
    """The network's raw outputs for a stretch of samples."""

    value: Singles
    spread: Singles
    embedding: Singles
    members: Singles


def export(fitted: FittedModel, problem: Problem, folder: Path) -> float:
    """Returns how far the files' answers lie from the fitted model's, as a share of the outputs' scale."""
    manifest, scaling = problem.manifest, fitted.scaling or problem.scaling
    graph = Graph(len(manifest.columns), manifest.window)
    outputs, width = fitted.emit(graph), [problem.y.shape[1]]
    value, ends = scaling.emit(graph, outputs.value), {}
    if count := len(outputs.members):
        members = scaling.tiled(count).emit(graph, Affine.side_by_side(outputs.members)).reshape(count, -1)
        value, ends[MEMBERS] = members.op("ReduceMean", axes=[1], keepdims=0), (members, [count, *width])
    ends[VALUE] = (value, width)
    if outputs.spread:
        ends[SPREAD] = (
            outputs.spread * scaling.scale * value if scaling.log else outputs.spread * scaling.scale,
            width,
        )
    elif scaling.log:
        ends[SPREAD] = (value, width)
    if outputs.embedding or not problem.options.paper:
        embedding = outputs.embedding or default_embedding(problem)(graph)
        if not problem.forecasts:
            embedding = concat((embedding, (outputs.value * OWN_ANSWER).tensor()))
        probe = open_session(graph.build({EMBEDDING: (embedding, [None])}).SerializeToString())
        zeros = {port.name: np.zeros((1, *port.shape[1:]), np.float32) for port in probe.get_inputs()}
        ends[EMBEDDING] = (embedding, [probe.run(None, zeros)[0].shape[1]])
    (folder / MODEL_FILE).write_bytes(graph.build(ends).SerializeToString())
    (folder / AHEAD_FILE).unlink(missing_ok=True)
    if graph.updates:
        updates = {name: (tensor, graph.shapes[name.removeprefix(NEXT)]) for name, tensor in graph.updates.items()}
        (folder / AHEAD_FILE).write_bytes(graph.build(updates).SerializeToString())
    answers = run_folder(folder, manifest, problem.samples, 0, PROOF_SAMPLES).value
    expected = scaling.decode(fitted.predictions, problem.samples)[:PROOF_SAMPLES]
    scale = scaling.scale * (expected if scaling.log else 1) + 1e-4 * np.abs(expected)
    # A feature that lies on a tree's threshold may fall either side of it.
    mismatch = float(np.quantile(np.abs(answers - expected) / scale, 0.98))
    if not mismatch <= TOLERANCE:
        raise RuntimeError(f"the exported {manifest.method} differs from the trained one by {mismatch:.3g}")
    return mismatch


def run_folder(folder: Path, manifest: Manifest, samples: Samples, start: int, stop: int) -> RawOutputs:
    """Step the daemon's runner through samples. Carried state starts from zero at `start`."""
    runner, stop = Runner(folder, manifest, 1), min(stop, len(samples))
    buffers = (runner.value, runner.spread, runner.embedding, runner.members)
    results = [np.empty((stop - start, *buffer.shape[1:]), np.float32) for buffer in buffers]
    runner.bridge(0, RESTART)
    runner.window[:] = samples.windows(slice(start, start + 1))
    for index, (sample, steps) in enumerate(zip(samples.newest[start:stop], samples.steps[start:stop], strict=True)):
        runner.newest[0] = sample
        if index and steps != 1:
            runner.bridge(0, steps)
        runner.run()
        for result, buffer in zip(results, buffers, strict=True):
            result[index] = buffer[0]
        runner.advance()
    return RawOutputs(*results)
