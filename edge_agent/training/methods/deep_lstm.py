"""`deep-lstm`: three LSTM layers of 128 with dropout, for several outputs. Rows with no lab value only fill windows."""

import dataclasses

import numpy as np

from edge_agent.training.data.problem import FittedModel, Problem
from edge_agent.training.methods.lstm import fit_lstm, trend_under
from edge_agent.training.methods.published import levels, without_check
from edge_agent.training.networks.descent import EPOCH_SAMPLES, DescentSettings
from edge_agent.training.networks.recurrent import LstmShape

SHAPE = LstmShape(window=10, hidden=128, layers=3, dropout=0.2)
EPOCHS = 1000
MOST_SHOWN = 100_000  # samples over all epochs: the paper's 1000 epochs were of 93
OUTLIER = 3  # standard deviations


def fit(problem: Problem) -> FittedModel:
    epochs = min(MOST_SHOWN // min(len(problem.fit), EPOCH_SAMPLES), EPOCHS)
    if problem.options.paper:
        return _fit_as_published(problem, problem.scaled(epochs))
    schedule = DescentSettings(problem.scaled(epochs), patience=max(epochs // 5, 3), batch=64, rate=0.002, decay=0.1)
    return fit_lstm(problem, Problem.features, trend_under(problem), SHAPE, schedule)


def _fit_as_published(problem: Problem, epochs: int) -> FittedModel:
    """Outliers dropped, levels between 0 and 1, no skip, and no early stop."""
    rows, labels = np.concatenate((problem.fit, problem.check)), problem.samples.labels
    mean = np.nanmean(labels[rows], axis=(0, 2), keepdims=True)
    deviation = np.nanstd(labels[rows], axis=(0, 2), keepdims=True)
    outlier = np.abs(labels - mean) > OUTLIER * deviation + 1e-9 * np.abs(mean)
    labels = np.where(outlier, np.nan, labels)
    samples = dataclasses.replace(problem.samples, labels=labels)
    problem = without_check(dataclasses.replace(problem, samples=samples))
    schedule = DescentSettings(epochs, batch=32, rate=0.001, averaged=False)
    fitted = fit_lstm(problem, levels, None, dataclasses.replace(SHAPE, skip=False), schedule)
    return dataclasses.replace(fitted, refit=None, scaling=problem.scaling)
