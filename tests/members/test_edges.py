import keras
import numpy as np
import pytest

from keras_ensembles import build_member
from keras_ensembles.members.networks.edges import filter_bank


def stem(images):
    """The edge strengths, away from the border."""
    model = build_member("edges-7-2", images.shape[1:], 2)
    joined = next(x for x in model.layers if isinstance(x, keras.layers.Concatenate))
    return keras.Model(model.input, joined.input[0])(images).numpy()[:, 3:-3, 3:-3]


@pytest.mark.parametrize("channels", [1, 3])
def test_the_stem_ignores_brightness_sign_and_contrast(channels):
    image = np.random.default_rng(0).uniform(-0.5, 0.5, (32, 32, channels)).astype("float32")
    plain, *changed = stem(np.stack([2 * image, 2 * image + 0.3, -2 * image, 4 * image]))
    assert plain.std() > 0.3
    for other in changed:
        np.testing.assert_allclose(other, plain, rtol=0.03, atol=1e-3)
    assert stem(np.full((1, 32, 32, channels), 0.4, "float32")).max() < 1e-4


@pytest.mark.parametrize("side", [32, 64])
def test_each_direction_has_its_own_filter(side):
    stripes = np.tile(np.sin(np.arange(side) * 2.0 * 32 / side), (side, 1)).astype("float32")
    found = stem(np.stack([stripes, stripes.T])[..., None]).mean(axis=(1, 2))
    assert list(found.argmax(axis=1)) == [0, 4]


def test_colour_edges_need_colour():
    bank = filter_bank(3)
    assert bank.shape[-1] == filter_bank(1).shape[-1] + 8
    np.testing.assert_allclose(bank[..., -8:].sum(axis=2), 0, atol=1e-12)
