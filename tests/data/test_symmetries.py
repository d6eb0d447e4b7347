import numpy as np
import pytest
import samples
from sklearn.datasets import load_digits

from keras_ensembles.data.images.symmetries import find_symmetries


def slopes(directions):
    """Noisy pictures that brighten in the given quarter turns."""
    noise = np.random.default_rng(0).uniform(0, 60, (len(directions), 24, 24))
    slope = np.tile(np.linspace(0, 190, 24), (24, 1))
    return (noise + [np.rot90(slope, k) for k in directions]).astype(np.uint8)[..., None]


def test_it_turns_only_where_no_class_has_a_direction():
    labels, anyhow = np.arange(400) % 4, np.random.default_rng(1).integers(4, size=400)
    assert find_symmetries(slopes(anyhow), labels) == (True, True)
    # Taken together these look the same from every side, as arrows would.
    assert find_symmetries(slopes(labels), labels) == (False, False)
    assert find_symmetries(slopes(0 * labels), labels) == (True, False)


def test_too_few_images_or_only_copies_prove_nothing():
    labels = np.arange(4)
    assert find_symmetries(slopes(labels), labels) == (True, False)
    copies = np.tile(labels, 30)
    assert find_symmetries(slopes(labels)[copies], copies, groups=copies) == (True, False)


def test_digits_are_neither_mirrored_nor_turned():
    digits = load_digits()
    images = (15 * digits.images[:100, ..., None]).astype(np.uint8)
    assert find_symmetries(images, digits.target[:100]) == (False, False)


@pytest.mark.parametrize("start", [0, 100, 200, 300])
def test_photos_are_mirrored_and_not_turned(start):
    with np.load(samples.real_data("cifar10.npz")) as data:
        labels = data["y_train"].ravel()
        rows = np.hstack([np.flatnonzero(labels == c)[start : start + 10] for c in range(10)])
        assert find_symmetries(data["x_train"][rows], labels[rows]) == (True, False)
