import numpy as np
import pytest
import samples

from keras_ensembles.config.recipe import Network
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.patches import Patches
from keras_ensembles.targets.heads import Softmax


@pytest.mark.parametrize("shape", [(16, 16, 3), (64, 50, 1), (2, 5, 3)])
def test_the_keras_member_is_the_one_that_was_solved(shape):
    images, labels = samples.pictures(10, size=shape[:2])
    images = (images[..., : shape[2]] / 255 - 0.5).astype(np.float32)
    problem = Examples.from_array(
        images[:18], Softmax().regression_targets(labels[:18], 3), groups=np.arange(18)
    )
    arrays = list(map(np.float32, (probe := Patches((), 4, 8, True)).solve(problem, Softmax(), 0)))
    logits = probe.apply(arrays, images[18:])
    member = probe.model(Network(str(probe), shape, 3), arrays)
    np.testing.assert_allclose(member(images[18:, :, ::-1]), logits, atol=0.01, rtol=1e-3)
    assert min(shape[:2]) < 8 or (logits.argmax(axis=1) == labels[18:]).mean() > 0.8
