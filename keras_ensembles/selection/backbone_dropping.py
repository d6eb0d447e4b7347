"""Drops the backbones that add nothing, or for which `--max_size` leaves no room."""

import itertools
from collections.abc import Collection, Iterable

from keras_ensembles.data.formatting import listed
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.errors import InputError
from keras_ensembles.selection.backbone_trials import BackboneTrials
from keras_ensembles.selection.export_size import quantized_size

# This one costs a twentieth of the time, and its first layers detect noise and blank images.
_ALWAYS_KEPT = "mobilenetv3-large"


def without_useless_backbones(
    trials: BackboneTrials, encoder: BackboneEncoder, required: Collection[FrozenBackbone]
) -> BackboneEncoder:
    """Drops one backbone at a time, for as long as the rest lose nothing against all of them."""
    whole, comparison = encoder, trials.comparison
    while len(encoder.backbones) > 1:
        candidates = [
            encoder.with_backbones(x for x in encoder.backbones if x is not dropped)
            for dropped in encoder.backbones
            if dropped.name != _ALWAYS_KEPT and dropped not in required
        ]
        best = min(candidates, key=lambda x: comparison.mean(trials.losses(x)), default=None)
        references = (trials.losses(x) for x in (encoder, whole))
        if not (best and all(comparison.loses_nothing(trials.losses(best), x) for x in references)):
            break
        encoder = best
    return encoder


def within_max_size(
    trials: BackboneTrials, encoder: BackboneEncoder, required: Collection[FrozenBackbone]
) -> tuple[BackboneEncoder, str]:
    """Returns the set of backbones with the lowest loss, of those that fit, and the reason."""
    settings, outputs = trials.draft.settings, trials.draft.target.output_size
    assert settings.max_bytes
    sizes = {
        subset: quantized_size(subset, outputs, len(trials.draft.rows))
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
    losses = {x: trials.comparison.mean(trials.losses(encoder.with_backbones(x))) for x in fitting}
    # A set is as good as its best part, since the members' weights can ignore a weak backbone.
    best = min(largest, key=lambda subset: min(losses.get(x, 1.0) for x in _subsets(subset)))
    names, megabytes = listed(backbone.name for backbone in best), sizes[best] / 1e6
    reason = f"Within {settings.max_size}: {names}, at up to {megabytes:.1f} MB."
    return encoder.with_backbones(best), reason


def _subsets(backbones: Collection[FrozenBackbone]) -> Iterable[tuple[FrozenBackbone, ...]]:
    sizes = range(1, len(backbones) + 1)
    return itertools.chain.from_iterable(itertools.combinations(backbones, x) for x in sizes)
