"""Estimates the size of a quantized export before the run is trained, for `--max_size`."""

import math
from collections.abc import Sequence

from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.engine.quantization import MIN_QUANTIZED_SIZE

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
    # ONNX keeps the probes and the detectors in float32.
    probes = _PROBES_PER_FEATURE * features * 4 * (outputs + 1)
    probes += _PROBES_PER_FEATURE * len(backbones) * 4 * MIN_QUANTIZED_SIZE

    compared = sum(max(x.record["widths"]) + _MAX_COMPONENTS for x in backbones)
    components = min(examples // _EXAMPLES_PER_COMPONENT + 1, _MAX_COMPONENTS)
    detectors = compared * (8 * components + 2 * _BYTES_PER_CHANNEL)
    detectors += 8 * components * min(examples, 2000) // _EXAMPLES_PER_COMPONENT
    return networks + probes + detectors + _OTHER_BYTES


def _array_size(shape: Sequence[int]) -> int:
    size = math.prod(shape)
    if len(shape) < 2 or size < MIN_QUANTIZED_SIZE:
        return 4 * size
    return size + _BYTES_PER_CHANNEL * max(shape[-2:])
