"""Compares sets of backbone features by the leave-one-group-out loss of linear probes."""

from collections.abc import Sequence

import numpy as np

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.data.examples import Examples
from keras_ensembles.encoders.backbones.patch_features import PATCHES
from keras_ensembles.members.probes.probe import as_regression, single_threaded_blas
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.zero_shot_ridge import ZeroShotRidge
from keras_ensembles.targets.target import Target

_MAX_EXAMPLES = 600


def last_layers(blocks: Sequence[FeatureBlock]) -> list[FeatureBlock]:
    """Returns the deepest block of each backbone, for each image input."""
    return list({(block.inputs, block.source): block for block in blocks}.values())


def linear_probe(blocks: Sequence[FeatureBlock]) -> Ridge:
    """Returns a ridge probe, with zero-shot logits from the first block that has class names."""
    named = next((block for block in blocks if block.class_names), None)
    if named is None:
        return Ridge(tuple(blocks))
    return ZeroShotRidge((*(block for block in blocks if block != named), named))


class ProbeComparison:
    """Stands in for the ensemble with two or three of its probes, which take a moment to fit."""

    def __init__(self, examples: Examples, target: Target, seed: int) -> None:
        self._examples = examples.sample(_MAX_EXAMPLES, seed)
        self._target, self._seed = target, seed
        self.output_size, self.example_count = target.output_size, len(examples)
        self.group_count = len(examples if examples.groups is None else set(examples.groups))
        self._balanced = examples.labels.ndim == 1
        self._weights = self._examples.loss_weights(self._balanced)
        self._logits: dict[tuple[FeatureBlock, ...], np.ndarray] = {}

    def loss(self, blocks: Sequence[FeatureBlock]) -> float:
        """Returns the mean loss with these blocks. All classes count equally."""
        return float(np.average(self._losses(blocks), weights=self._weights))

    def expected_accuracy(self, blocks: Sequence[FeatureBlock]) -> float:
        """Returns the mean probability of the true class, which is less noisy than the accuracy."""
        return float(np.average(np.exp(-self._losses(blocks)), weights=self._weights))

    def _losses(self, blocks: Sequence[FeatureBlock]) -> np.ndarray:
        whole = [block for block in blocks if block.source != PATCHES]
        logits = (self._held_out(last_layers(whole)) + self._held_out(whole)) / 2
        candidates = [logits]
        if patches := [block for block in blocks if block.source == PATCHES]:
            candidates = [self._held_out(patches), (logits + self._held_out(patches)) / 2]
        head, labels = self._target.head, self._examples.labels
        losses = (np.asarray(head.losses(x, labels, 0.0)) for x in candidates)
        return min(losses, key=lambda x: np.average(x, weights=self._weights))

    def _held_out(self, blocks: Sequence[FeatureBlock]) -> np.ndarray:
        """Returns the calibrated leave-one-group-out logits of a probe on these blocks."""
        if (key := tuple(blocks)) not in self._logits:
            probe, head = linear_probe(blocks), self._target.head
            examples = as_regression(
                self._examples.select(probe.blocks), head, self._target.output_size, self._balanced
            )
            with single_threaded_blas():
                fit = probe.fit_ridge(examples, head, self._seed)
            factor, offset = head.link(fit.held_out_predictions, fit.held_out_targets)
            self._logits[key] = (factor * fit.held_out_predictions + offset).astype(np.float32)
        return self._logits[key]
