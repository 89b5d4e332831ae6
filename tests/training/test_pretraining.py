import jax
import numpy as np
import pytest

from edge_agent.inference.session import open_session
from edge_agent.pipeline.predictors.builtin.features.features import GAIN
from edge_agent.pipeline.predictors.builtin.network import AHEAD, Network
from edge_agent.training.pretraining import examples
from edge_agent.training.pretraining.build import build
from edge_agent.training.pretraining.fit import fit, loss
from edge_agent.training.pretraining.network import FARTHEST, export, layers


@pytest.fixture(scope="module")
def unseen():
    return examples.simulate([1234], drivers=1, watched=16 * 24)


def test_the_shipped_network_fits_the_features_and_is_calibrated_on_plants_that_it_never_saw(unseen):
    network, known = Network(len(unseen.signal)), ~np.isnan(unseen.change[:, -1])
    network.signal[:], network.limit[:] = unseen.signal, unseen.limit
    network.run()
    truth, (value, low, high) = np.sinh(unseen.change[known, -1].astype(float)) / GAIN, network.change[known, :, -1].T
    assert np.median(np.abs(truth - value)) < 0.7 * np.median(np.abs(truth))
    assert 0.82 < np.mean((low <= truth) & (truth <= high)) < 0.95
    crossed = (unseen.crossed > 0) & (unseen.crossing <= AHEAD[-1])
    decided = crossed | (unseen.crossing >= AHEAD[-1])
    assert crossed[decided].mean() == pytest.approx(network.risk[decided, 7].mean(), abs=0.05)


@pytest.mark.slow
def test_training_lowers_the_loss_and_the_export_computes_the_same(unseen):
    weights = fit(unseen, 0, 90)
    assert loss(weights, unseen) < 0.7 * loss(jax.tree.map(np.zeros_like, weights), unseen)
    inputs = {"signal": unseen.signal[:50].astype(np.float32), "limit": unseen.limit[:50].astype(np.float32)}
    change, risk, _ = open_session(export(weights).SerializeToString()).run(None, inputs)
    path, hazard = layers(weights, *inputs.values(), jax.nn.silu, np.concatenate)
    assert change[:, 0] == pytest.approx(np.sinh(path[:, : len(AHEAD)].clip(-FARTHEST, FARTHEST)) / GAIN, abs=1e-3)
    assert risk == pytest.approx(1 - np.cumprod(1 - jax.nn.sigmoid(hazard), axis=1), abs=1e-4)


@pytest.mark.slow
def test_one_seed_gives_one_network(tmp_path):
    for name in "ab":
        build(tmp_path / f"{name}.onnx", seed=1, batches=2, steps=30, say=print)
    assert (tmp_path / "a.sha256").read_text() == (tmp_path / "b.sha256").read_text()
