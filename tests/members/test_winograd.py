import numpy as np
import pytest
import tensorflow as tf

from keras_ensembles import build_member
from keras_ensembles.members.networks import winograd
from keras_ensembles.members.networks.fast_layers import fast_clone


@pytest.mark.parametrize(
    "sides",
    [(2, 2), (3, 3), (4, 4), (6, 6), (12, 12), *np.random.RandomState(0).randint(2, 18, (8, 2))],
)
def test_outputs_and_gradients_are_those_of_a_convolution(sides):
    random = np.random.default_rng(0)
    inputs, kernel, upstream = (
        tf.constant(random.normal(size=shape), tf.float32)
        for shape in ((3, *sides, 5), (3, 3, 5, 7), (3, *sides, 7))
    )

    def results(convolve):
        with tf.GradientTape() as tape:
            tape.watch([inputs, kernel])
            outputs = convolve(inputs, kernel)
        return outputs, *tape.gradient(outputs, [inputs, kernel], upstream)

    plain = results(lambda inputs, kernel: tf.nn.conv2d(inputs, kernel, 1, "SAME"))
    for found, expected in zip(results(winograd.convolve), plain, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4 * np.std(expected))


@pytest.mark.parametrize(("name", "count"), [("compact-7-32", 5), ("resnet-8-16", 2)])
def test_a_twin_uses_it_where_it_pays_and_at_any_batch_size(monkeypatch, name, count):
    model, used, convolve = build_member(name, (32, 32, 3), 4), [], winograd.convolve
    (twin := fast_clone(model, "float32")).set_weights(model.get_weights())
    monkeypatch.setattr(winograd, "convolve", lambda *x: used.append(1) or convolve(*x))
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "1")
    forward = tf.function(twin, [tf.TensorSpec([None, 32, 32, 3])], autograph=False)
    images = np.random.default_rng(0).normal(size=(3, 32, 32, 3)).astype("float32")
    np.testing.assert_allclose(forward(images), model(images), atol=1e-3, rtol=1e-3)
    assert len(used) == count
    assert not winograd.is_faster(tf.zeros([1, 4, 4, 64], tf.bfloat16), tf.zeros([3, 3, 64, 64]))
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "8")
    assert not winograd.is_faster(tf.zeros([1, 4, 4, 64]), tf.zeros([3, 3, 64, 64]))
