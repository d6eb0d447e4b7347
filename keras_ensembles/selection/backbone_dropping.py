"""Drops the backbones that add nothing, or for which `--max_size` leaves no room."""

import itertools
import logging
from collections.abc import Collection, Iterable

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.formatting import listed
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.errors import InputError
from keras_ensembles.selection.comparison import ProbeComparison
from keras_ensembles.selection.export_size import quantized_size

_log = logging.getLogger(__name__)

_MIN_GROUPS = 100  # With fewer, a useful backbone would be dropped by chance.
_MAX_RISE_IN_LOSS = 0.005  # In log loss, this is about a quarter of a point of accuracy.
# This one costs a twentieth of the time, and its first layers detect noise and blank images.
_ALWAYS_KEPT = "mobilenetv3-large"


def without_useless_backbones(
    encoder: BackboneEncoder, comparison: ProbeComparison, required: Collection[FrozenBackbone] = ()
) -> BackboneEncoder:
    """Drops one backbone at a time, for as long as that hardly raises the loss."""
    while len(encoder.backbones) > 1 and comparison.group_count >= _MIN_GROUPS:
        candidates = {
            dropped.name: encoder.with_backbones(x for x in encoder.backbones if x is not dropped)
            for dropped in encoder.backbones
            if dropped.name != _ALWAYS_KEPT and dropped not in required
        }
        losses = {name: comparison.loss(x.blocks) for name, x in candidates.items()}
        if not losses or min(losses.values()) > comparison.loss(encoder.blocks) + _MAX_RISE_IN_LOSS:
            break
        name = min(losses, key=losses.__getitem__)
        _log.info("%s adds nothing here, and is left out.", name)
        encoder = candidates[name]
    return encoder


def within_max_size(
    encoder: BackboneEncoder,
    comparison: ProbeComparison,
    required: Collection[FrozenBackbone],
    settings: Settings,
) -> BackboneEncoder:
    """Keeps the set of backbones with the lowest loss, of those whose export would fit."""
    assert settings.max_bytes
    sizes = {
        subset: quantized_size(subset, comparison.output_size, comparison.example_count)
        for subset in _subsets(encoder.backbones)
        if set(required) <= set(subset)
    }
    fitting = [subset for subset, size in sizes.items() if size <= settings.max_bytes]
    if not fitting:
        raise InputError(
            f"The smallest run of these settings takes {min(sizes.values()) / 1e6:.1f} MB. Raise "
            f"--max_size. Received: {settings.max_size}."
        )
    largest = (x for x in fitting if not any(set(x) < set(other) for other in fitting))
    losses = {x: comparison.loss(encoder.with_backbones(x).blocks) for x in fitting}
    # A set is as good as its best part, since the members' weights can ignore a weak backbone.
    best = min(largest, key=lambda subset: min(losses[part] for part in _subsets(subset)))
    names, megabytes = listed(backbone.name for backbone in best), sizes[best] / 1e6
    _log.info("Within %s: %s, at up to %.1f MB.", settings.max_size, names, megabytes)
    return encoder.with_backbones(best)


def _subsets(backbones: Collection[FrozenBackbone]) -> Iterable[tuple[FrozenBackbone, ...]]:
    sizes = range(1, len(backbones) + 1)
    return itertools.chain.from_iterable(itertools.combinations(backbones, x) for x in sizes)
