"""Chooses the linear probe for some blocks of backbone features."""

from collections.abc import Sequence

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.zero_shot_ridge import ZeroShotRidge


def last_layers(blocks: Sequence[FeatureBlock]) -> list[FeatureBlock]:
    """Returns the deepest block of each backbone, for each image input."""
    return list({(block.inputs, block.source): block for block in blocks}.values())


def linear_probe(blocks: Sequence[FeatureBlock]) -> Ridge:
    """Returns a ridge probe, with zero-shot logits from the first block that has class names."""
    named = next((block for block in blocks if block.class_names), None)
    if named is None:
        return Ridge(tuple(blocks))
    return ZeroShotRidge((*(block for block in blocks if block != named), named))
