"""Ridge regression that also leans on how near an image is to each class's name."""

import dataclasses
import hashlib

import numpy as np
from scipy import stats

from keras_ensembles.config.recipe import ClassNames
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.targets.heads import calibrated_log_loss

_BY_CHANCE = 0.001
_WEIGHTS = np.array([0, 0.04, 0.075, 0.15, 0.3, 0.6])  # Over the root of the examples per class.


@dataclasses.dataclass(frozen=True)
class ZeroShotRidge(Ridge):
    """Its last stretch is the embedding that the names lie in."""

    names: ClassNames

    def __str__(self) -> str:
        digest = hashlib.sha256(repr(self.names.texts).encode()).hexdigest()[:12]
        return f"{super().__str__()} named {digest}"

    def _prior(self, sample: Examples, answers: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """None, unless the names alone beat chance clearly.

        Held-out answers from one or two examples per class are so poor that any names would
        seem to improve them.
        """
        prior, vectors = super()._prior(sample, answers, scale), self.names.vectors
        own = slice(-len(vectors), None)
        prior[own] = (vectors - vectors.mean(axis=1, keepdims=True)) / scale[own, None]
        prior /= (sample.inputs @ prior).std() + 1e-9
        leanings, labels = sample.inputs @ prior, sample.labels.argmax(axis=1)
        distinct = np.unique(np.asarray(sample.groups), return_index=True)[1]
        hits, classes = sum((leanings.argmax(axis=1) == labels)[distinct]), answers.shape[1]
        if stats.binom.sf(hits - 1, len(distinct), 1 / classes) > _BY_CHANCE:
            return 0 * prior
        weights = _WEIGHTS / np.sqrt(len(labels) / classes)
        best = min(
            weights, key=lambda weight: calibrated_log_loss(answers + weight * leanings, labels)
        )
        return np.float32(best) * prior
