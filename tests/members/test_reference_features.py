"""Each backbone, with its publisher's weights, still gives the features that it was measured with.

The other tests use made-up weights, which cannot show a wrong normalisation or a misread layer.
"""

import json

import numpy as np
import pytest
import samples

from keras_ensembles import InputError
from keras_ensembles.config.backbones import BACKBONES
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.loading import load_backbone

# For each backbone and depth, this holds eight spaced features of `samples.waves`, and their norm.
REFERENCE = json.loads((samples.ROOT / "tests/fixtures/backbone_features.json").read_text("utf-8"))


@pytest.mark.downloads
@pytest.mark.parametrize("name", BACKBONES)
def test_real_weights_give_the_reference_features(name):
    try:
        checkpoint = find_checkpoint(name)
    except InputError as error:
        if "Could not download" not in str(error):
            raise
        pytest.skip(str(error))
    size = BACKBONES[name].image_size
    backbone = load_backbone(checkpoint, size, size, index=0)
    features = backbone.compute(samples.waves(size)[None])[0]
    depths = np.split(features, np.cumsum(backbone.record["widths"])[:-1])
    for found, expected in zip(depths, REFERENCE[name], strict=True):
        assert np.linalg.norm(found) == pytest.approx(expected["norm"], rel=1e-3)
        tolerance = 1e-3 * expected["norm"] / np.sqrt(len(found))
        sampled = found[:: len(found) // 8][:8]
        np.testing.assert_allclose(sampled, expected["values"], atol=tolerance)
