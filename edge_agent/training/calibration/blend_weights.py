"""Weights for the members of an estimator, by the error that is left after lab values have corrected them."""

import numpy as np

from edge_agent.core.arrays import Floats, Indices
from edge_agent.training.calibration.embedding import OWN_ANSWER, default_embedding
from edge_agent.training.calibration.lab_simulation import LabSimulation
from edge_agent.training.data.features import run_graph
from edge_agent.training.data.problem import Problem

KEENNESS = 4  # a member whose error is 19% larger counts half. Choosing the best outright follows luck
LEAST_SHARE = 0.04  # a member that counts for less is not worth running


def weigh_estimators(problem: Problem, predictions: Floats, rows: Indices) -> Floats:
    """Members x targets, from members x samples x targets."""
    span = slice(rows[0], rows[-1] + 1)
    embedding = run_graph(problem.samples, default_embedding(problem))
    moments = np.column_stack((problem.samples.at, embedding, OWN_ANSWER * predictions.mean(axis=0)))[span]
    weights = np.zeros((len(predictions), predictions.shape[2]))
    for target, residuals in enumerate((problem.y - predictions)[:, span].transpose(2, 0, 1)):
        sizes = np.exp(predictions[:, span, target].mean(axis=0) * problem.scaling.scale[target] * problem.scaling.log)
        simulation = LabSimulation(moments, np.isfinite(residuals[0]), problem.label_every, problem.manifest.step_s)
        kernel = simulation.tune(residuals.mean(axis=0), sizes)
        errors = np.array([np.abs(simulation.play(kernel, each)[0]) @ sizes[simulation.judged] for each in residuals])
        shares = ((errors + 1e-30) / (errors.min() + 1e-30)) ** -KEENNESS
        weights[:, target] = shares * (shares >= LEAST_SHARE * shares.sum())
    return weights / weights.sum(axis=0)
