import numpy as np
import pytest
import samples

from keras_ensembles.config.recipe import Network
from keras_ensembles.solvers import patches
from keras_ensembles.solvers.kinds import finished_member
from keras_ensembles.solvers.least_squares import Problem


@pytest.mark.parametrize("shape", [(16, 16, 3), (64, 50, 1), (2, 5, 3)])
def test_the_keras_member_is_the_one_that_was_solved(shape):
    images, labels = samples.pictures(10, size=shape[:2])
    images = (images[..., : shape[2]] / 255 - 0.5).astype(np.float32)
    problem = Problem(images[:18], labels[:18], 3, np.ones(18), np.arange(18), 0)
    arrays = patches.solve(options := ["4", "8", "mirrored"], problem)
    logits = patches.logits(options, arrays, images[18:])
    member = finished_member(Network("patches 4 8 mirrored", shape, 3), arrays)
    np.testing.assert_allclose(member(images[18:, :, ::-1]), logits, atol=0.01, rtol=1e-3)
    assert min(shape[:2]) < 8 or (logits.argmax(axis=1) == labels[18:]).mean() > 0.8
