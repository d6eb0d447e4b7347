"""A linear probe that also uses how similar an image is to each class's name."""

import dataclasses
import hashlib

import numpy as np
from scipy import stats

from keras_ensembles.config.blocks import ClassNames
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.targets.heads import calibrated_log_loss

_SIGNIFICANCE = 0.001  # The zero-shot accuracy must beat chance at this level.
# The candidate weights of the zero-shot logits, before division by √(examples per class).
_WEIGHTS = np.array([0, 0.04, 0.075, 0.15, 0.3, 0.6])


@dataclasses.dataclass(frozen=True)
class ZeroShotRidge(Ridge):
    """Adds zero-shot logits to a ridge regression's. Its last block has the class names."""

    @property
    def class_names(self) -> ClassNames:
        assert self.blocks[-1].class_names
        return self.blocks[-1].class_names

    def __str__(self) -> str:
        digest = hashlib.sha256(repr(self.class_names.texts).encode()).hexdigest()[:12]
        return f"{super().__str__()} named {digest}"

    def _prior(self, sample: Examples, predictions: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Returns zeros, unless the class names alone are clearly better than chance.

        Held-out predictions from one or two examples per class are so poor that any names would
        seem to improve them.
        """
        prior, embeddings = super()._prior(sample, predictions, scale), self.class_names.embeddings
        last_block = slice(-len(embeddings), None)
        centred = embeddings - embeddings.mean(axis=1, keepdims=True)
        prior[last_block] = centred / scale[last_block, None]
        prior /= (sample.inputs @ prior).std() + 1e-9
        zero_shot_logits, labels = sample.inputs @ prior, sample.labels.argmax(axis=1)

        classes = predictions.shape[1]
        one_per_group = np.unique(np.asarray(sample.groups), return_index=True)[1]
        correct = sum((zero_shot_logits.argmax(axis=1) == labels)[one_per_group])
        if stats.binom.sf(correct - 1, len(one_per_group), 1 / classes) > _SIGNIFICANCE:
            return 0 * prior
        best_weight = min(
            _WEIGHTS / np.sqrt(len(labels) / classes),
            key=lambda weight: calibrated_log_loss(predictions + weight * zero_shot_logits, labels),
        )
        return np.float32(best_weight) * prior
