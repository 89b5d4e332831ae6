"""Gradient-boosted trees for the least absolute error, exported as one ONNX tree ensemble."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx.helper import get_attribute_value
from sklearn.ensemble import HistGradientBoostingRegressor

from edge_agent.core.arrays import Singles
from edge_agent.training.data.features import FeatureMatrix
from edge_agent.training.data.problem import Problem
from edge_agent.training.graph import Affine, Graph

with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its own imports, which no user can change
    from skl2onnx import to_onnx

MOST_ROWS, MOST_FORESTS = 30_000, 12
ANCHORS = (0.17, 0.5, 1.0)  # shares of the horizon that get trees; the steps between are interpolated


@dataclass(frozen=True, eq=False)
class Forests:
    features: FeatureMatrix
    models: list[HistGradientBoostingRegressor]
    mixing: Singles  # models x outputs

    def predict(self) -> Singles:
        return np.column_stack([model.predict(self.features.values) for model in self.models]) @ self.mixing

    def emit(self, graph: Graph) -> Affine:
        attributes, starts = _merged(self.models, self.features.values[:1])
        attributes["nodes_featureids"] = self.features.kept[attributes["nodes_featureids"]].tolist()
        answers = self.features.everything(graph).op("TreeEnsembleRegressor", domain="ai.onnx.ml", **attributes)
        return Affine([(answers, self.mixing)], starts @ self.mixing)


def grow_forests(problem: Problem, features: FeatureMatrix, y: Singles, trees: int, seed: int) -> Forests:
    targets, steps = len(problem.manifest.targets), max(problem.manifest.steps, 1)
    places = np.array(ANCHORS) * steps
    anchors = np.unique(places.round().clip(1)).astype(int)
    anchors = anchors[-max(MOST_FORESTS // targets, 1) :]
    ahead, knots = np.arange(1, steps + 1), np.append(0, anchors)
    between = [np.interp(ahead, knots, peak) for peak in np.eye(len(knots))[1:]]
    random, models = np.random.default_rng(seed), []
    outputs: list[int] = [target * steps + anchor - 1 for target in range(targets) for anchor in anchors.tolist()]
    for output in outputs:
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


def _merged(models: list[HistGradientBoostingRegressor], example: Singles) -> tuple[dict[str, Any], Singles]:
    """The attributes of one ensemble with an output for each model, and the value that each model starts from."""
    merged: dict[str, list[Any]] = defaultdict(list)
    for index, model in enumerate(models):
        (node,) = to_onnx(model, example).graph.node
        own = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
        first_tree = max(merged["nodes_treeids"], default=-1) + 1
        own["target_ids"] = [index] * len(own["target_ids"])
        for name in own.keys() - {"n_targets", "post_transform", "nodes_hitrates", "nodes_missing_value_tracks_true"}:
            merged[name] += [tree + first_tree for tree in own[name]] if name.endswith("treeids") else own[name]
    starts = np.array(merged.pop("base_values"), np.float32)
    return {**merged, "n_targets": len(models)}, starts
