import numpy as np
import pytest
import tensorflow as tf

from keras_ensembles.members.networks.muon import muon_step, orthogonalised


@pytest.mark.parametrize("shape", [(72, 8), (8, 8), (4, 12)])
def test_the_short_cut_gives_the_plain_iteration(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    x = matrix / np.linalg.norm(matrix)
    for _ in range(3):
        x = 3.4445 * x - 4.775 * x @ x.T @ x + 2.0315 * x @ x.T @ x @ x.T @ x
    found = orthogonalised(tf.constant(matrix, tf.float32), 2.0)
    np.testing.assert_allclose(found, 2 * x, atol=2e-3)


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_a_step_goes_downhill_from_unit_filters_whatever_the_gradients_size(size):
    start, gradient = np.random.default_rng(0).normal(size=(2, 3, 3, 4, 6)).astype(np.float32)
    kernel = tf.Variable(start)
    muon_step(kernel, tf.Variable(0 * start), tf.constant(size * gradient), 0.9, tf.constant(0.1))
    step = kernel.numpy() - start * np.sqrt(6) / np.linalg.norm(start)
    lengths = np.linalg.svd(step.reshape(-1, 6), compute_uv=False)
    assert (step * gradient).sum() < 0 and lengths.min() > 0.06 and lengths.max() < 0.13
