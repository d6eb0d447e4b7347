"""The model behind the labelling page: one of `train`'s linear probes, refitted at each label."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.probe import as_regression, single_threaded_blas
from keras_ensembles.members.probes.ridge import MAX_TUNING_ROWS, Ridge
from keras_ensembles.targets.heads import Softmax


class OnlineProbe(NamedTuple):
    """A fitted probe.

    Attributes:
        classes: The names of the classes that have labels.
        rows: The labelled rows that it was fitted on.
        held_out_scores: Those rows' scores, each from a fit without it and its duplicates.
        kernel: The kernel of the linear model.
        bias: Its bias.
    """

    classes: list[str]
    rows: list[int]
    held_out_scores: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    def predict(self, embeddings: np.ndarray) -> np.ndarray:
        """Returns a score for each class, on the scale of one-hot labels."""
        return np.asarray(embeddings @ self.kernel + self.bias)


def fit_probe(
    embeddings: Mapping[int, np.ndarray], hashes: Mapping[int, int], labels: Mapping[int, str]
) -> OnlineProbe | None:
    """Fits the labelled rows among `embeddings`. Returns None until two classes have labels."""
    rows = [row for row in embeddings if row in labels][:MAX_TUNING_ROWS]
    classes, indices = np.unique([labels[row] for row in rows], return_inverse=True)
    if len(classes) < 2:
        return None
    inputs, head = np.array([embeddings[row] for row in rows], np.float32), Softmax()
    groups = np.array([hashes[row] for row in rows], np.uint64)
    examples = Examples.from_array(inputs, indices, groups=groups)
    probe = Ridge((FeatureBlock("embedding", inputs.shape[1:]),))
    with single_threaded_blas():
        fit = probe.fit_ridge(as_regression(examples, head, len(classes), True), head, seed=0)
    return OnlineProbe(classes.tolist(), rows, fit.held_out_predictions, fit.kernel, fit.bias)
