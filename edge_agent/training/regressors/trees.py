"""Gradient-boosted trees for the least absolute error, exported as one ONNX tree ensemble."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array
from sklearn.ensemble import HistGradientBoostingRegressor

from edge_agent.inference.window import Singles
from edge_agent.training.data.features import Features
from edge_agent.training.data.problem import Problem
from edge_agent.training.graph import Graph, Tensor

MOST_ROWS, MOST_FORESTS = 30_000, 12
ANCHORS = (0.17, 0.5, 1.0)  # shares of the horizon that get trees; the steps between are interpolated


@dataclass(frozen=True, eq=False)
class Forests:
    features: Features
    models: list[HistGradientBoostingRegressor]
    mixing: Singles  # models x outputs

    def predict(self) -> Singles:
        return np.column_stack([model.predict(self.features.values) for model in self.models]) @ self.mixing

    def emit(self, graph: Graph) -> Tensor:
        x = self.features.emit(graph)
        # scikit-learn offers no public view of these trees. Export proves the result against `predict`.
        trees = [(index, tree.nodes) for index, model in enumerate(self.models) for (tree,) in model._predictors]
        start = np.array([model._baseline_prediction.item() for model in self.models])
        return x.op("TreeEnsemble", domain="ai.onnx.ml", **_attributes(trees)) @ self.mixing + start @ self.mixing


def grow_forests(problem: Problem, features: Features, y: Singles, trees: int, seed: int) -> Forests:
    targets, steps = len(problem.manifest.targets), max(problem.manifest.steps, 1)
    anchors = np.unique(np.maximum(np.round(np.array(ANCHORS) * steps), 1)).astype(int)
    anchors = anchors[-max(MOST_FORESTS // targets, 1) :]
    between = [np.interp(np.arange(1, steps + 1), (0, *anchors), peak) for peak in np.eye(len(anchors) + 1)[1:]]
    random, models = np.random.default_rng(seed), []
    for output in (np.arange(targets)[:, None] * steps + anchors - 1).ravel():
        rows = problem.fit[np.isfinite(y[problem.fit, output])]
        rows = rows[:: -(-len(rows) // MOST_ROWS)]
        model = HistGradientBoostingRegressor(
            loss="absolute_error",
            learning_rate=0.18,
            max_iter=trees,
            max_leaf_nodes=20,
            min_samples_leaf=int(np.clip(len(rows) // 200, 3, 40)),
            max_features=0.3,
            max_bins=127,
            early_stopping=False,
            random_state=seed,
        )
        # A whole-degree sensor gives many equal changes, and among ties the absolute error has no slope.
        models.append(model.fit(features.values[rows], y[rows, output] + random.normal(0, 0.01, len(rows))))
    return Forests(features, models, np.kron(np.eye(targets), between).astype(np.float32))


def _attributes(trees: list[tuple[int, Any]]) -> dict[str, Any]:
    """ONNX numbers branches and leaves apart, and wants at least one branch in each tree."""
    padded = []
    for _, nodes in trees:
        if len(nodes) == 1:
            nodes = np.repeat(nodes, 3)
            nodes["is_leaf"][0], nodes["left"][0], nodes["right"][0] = 0, 1, 2
        padded.append(nodes)
    sizes = [len(nodes) for nodes in padded]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(padded)
    leaf = nodes["is_leaf"].astype(bool)
    number = np.where(leaf, np.cumsum(leaf), np.cumsum(~leaf)) - 1
    left, right = ((nodes[side] + np.repeat(roots, sizes))[~leaf] for side in ("left", "right"))
    splits = nodes["num_threshold"][~leaf]
    rounded = splits.astype(np.float32)
    return {
        "n_targets": trees[-1][0] + 1,
        "tree_roots": number[roots].tolist(),
        "nodes_modes": from_array(np.zeros(len(left), np.uint8)),  # "less than or equal"
        "nodes_featureids": nodes["feature_idx"][~leaf].tolist(),
        "nodes_splits": from_array(np.where(rounded > splits, np.nextafter(rounded, np.float32(-np.inf)), rounded)),
        "nodes_truenodeids": number[left].tolist(),
        "nodes_trueleafs": leaf[left].astype(int).tolist(),
        "nodes_falsenodeids": number[right].tolist(),
        "nodes_falseleafs": leaf[right].astype(int).tolist(),
        "leaf_targetids": np.repeat([index for index, _ in trees], sizes)[leaf].tolist(),
        "leaf_weights": from_array(nodes["value"][leaf].astype(np.float32)),
    }
