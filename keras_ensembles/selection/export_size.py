"""Estimates the size of a quantized export before the run is trained, for `--max_size`."""

import math
from collections.abc import Sequence

from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone

_MIN_QUANTIZED_SIZE = 1024  # TFLite leaves a smaller kernel in float32.
_BYTES_PER_CHANNEL = 12  # A quantized channel has a scale and a zero point.
_BYTES_PER_OPERATION = 600
_PROBES_PER_FEATURE = 3
_MAX_COMPONENTS = 128  # An out-of-distribution detector has up to this many, in two layouts.
_EXAMPLES_PER_COMPONENT = 5
_OTHER_BYTES = 200_000


def quantized_size(backbones: Sequence[FrozenBackbone], outputs: int, examples: int) -> int:
    """Returns an upper estimate in bytes, for a run with this many outputs and examples."""
    networks = sum(_array_size(x.shape) for backbone in backbones for x in backbone.model.weights)
    networks += _BYTES_PER_OPERATION * sum(len(x.model.operations) for x in backbones)

    features = sum(sum(backbone.record["widths"]) for backbone in backbones)
    probes = _PROBES_PER_FEATURE * features * (outputs + 4)
    probes += _PROBES_PER_FEATURE * len(backbones) * 4 * _MIN_QUANTIZED_SIZE

    compared = sum(max(x.record["widths"]) + _MAX_COMPONENTS for x in backbones)
    components = min(examples // _EXAMPLES_PER_COMPONENT + 1, _MAX_COMPONENTS)
    detectors = compared * (2 * components + 2 * _BYTES_PER_CHANNEL)
    detectors += 2 * components * min(examples, 2000) // _EXAMPLES_PER_COMPONENT
    return networks + probes + detectors + _OTHER_BYTES


def _array_size(shape: Sequence[int]) -> int:
    size = math.prod(shape)
    if len(shape) < 2 or size < _MIN_QUANTIZED_SIZE:
        return 4 * size
    return size + _BYTES_PER_CHANNEL * max(shape[-2:])
