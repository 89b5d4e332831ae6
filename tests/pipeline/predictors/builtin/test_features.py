"""The network was trained on these inputs, in this order. Record them again only together with a new network."""

from pathlib import Path

import numpy as np

from edge_agent.pipeline.predictors.builtin.features.features import Features

RECORD = Path(__file__).with_name("network-inputs.txt")
STEPS, GAP = 600, range(300, 320)


def mean_inputs():
    """For a signal that follows its two drivers, and for the same signal without them."""
    noise = np.random.RandomState(0).standard_normal((STEPS, 3))
    features, heat, seen = Features(np.zeros((2, 2), bool), np.array([[1, 4], [-1, 0.5]])), 30.0, []
    for step in range(STEPS):
        speed, load = 2.0 + step // 40 % 3, 1.5 + np.sin(step / 17)
        heat += (25 + 4 * speed * load - heat) / 20
        mean, latest = np.full(2, heat + 0.05 * noise[step, 0]), np.full(2, heat + 0.1 * noise[step, 1])
        peak, restart = np.maximum(mean, latest) + 0.1 * abs(noise[step, 2]), np.full(2, step == 0 or step in GAP)
        features.measure(latest)
        features.step(latest, mean, peak, np.array([[speed, load], [np.nan, np.nan]]), restart)
        if step not in GAP:
            seen.append(np.hstack([features.describe(), features.describe_limit(np.full(2, 55.0))]))
    return np.mean(seen, axis=0, dtype=float).T


def test_the_inputs_are_those_that_the_network_was_trained_on():
    np.testing.assert_allclose(mean_inputs(), np.loadtxt(RECORD), atol=1e-3)
