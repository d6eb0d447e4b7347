"""The model behind the page's guesses: one of `train`'s linear probes, fitted for each batch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.probe import as_regression, single_threaded_blas
from keras_ensembles.members.probes.ridge import Ridge, RidgeFit
from keras_ensembles.targets.heads import Sigmoid, Softmax
from keras_ensembles.web.labelling.label_file import Label

_FOLDS = 5


class OnlineProbe(NamedTuple):
    """A fitted probe. Its scores are on the scale of one-hot labels.

    Attributes:
        classes: The names of the classes that have labels.
        embeddings: The embedding of each row that it can score.
        rows: The labelled rows that it was fitted on.
        multi_hot: Whether each of those rows has each class.
        multi_label: Whether a row may have any number of classes.
        examples: Those rows' embeddings, with their centred targets.
        fit: The ridge regression.
    """

    classes: list[str]
    embeddings: Mapping[int, np.ndarray]
    rows: list[int]
    multi_hot: np.ndarray
    multi_label: bool
    examples: Examples
    fit: RidgeFit

    def predict(self, embeddings: np.ndarray) -> np.ndarray:
        """Returns a score for each class."""
        return np.asarray(embeddings @ self.fit.kernel + self.fit.bias + self._offset)

    def held_out_scores(self) -> np.ndarray:
        """Returns the scores of `rows`, each from a fit without that row and its duplicates."""
        if len(self.fit.held_out_predictions) == len(self.rows):
            return np.asarray(self.fit.held_out_predictions + self._offset)
        # With many rows, the fit's leave-one-out predictions cover only a sample of them.
        scores, groups = np.zeros(self.multi_hot.shape), self.examples.groups
        assert groups is not None
        folds = GroupKFold(min(_FOLDS, len(np.unique(groups))))
        for train, test in folds.split(scores, groups=groups):
            fit = _fit_ridge(self.examples[train], self.multi_label)
            scores[test] = self.examples[test].inputs @ fit.kernel + fit.bias
        return np.asarray(scores + self._offset)

    def labels(self, scores: np.ndarray) -> list[Label]:
        """Returns the label that each row of scores stands for.

        It is empty only if some labelled row has no class either.
        """
        if self.multi_label:
            is_chosen = scores > 0.5
            if self.multi_hot.any(axis=1).all():
                is_chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
            return [tuple(self.classes[i] for i in np.flatnonzero(row)) for row in is_chosen]
        return [(self.classes[index],) for index in scores.argmax(axis=1)]

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Returns how far each row of scores is from standing for another label."""
        if self.multi_label:
            return np.asarray(2 * np.abs(scores - 0.5).min(axis=1))
        return np.asarray(np.diff(np.sort(scores, axis=1)[:, -2:])[:, 0])

    def gaps(self, scores: np.ndarray) -> np.ndarray:
        """Returns by how much the scores of `rows` favour another label than their own."""
        if self.multi_label:
            return np.asarray(2 * (np.abs(scores - self.multi_hot) - 0.5).max(axis=1))
        return np.asarray(scores.max(axis=1) - scores[self.multi_hot])

    @property
    def _offset(self) -> np.ndarray:
        """This is what the head subtracted from the labels to centre them."""
        return np.asarray(self.multi_hot[0] - self.examples.labels[0])


def fit_probe(
    embeddings: Mapping[int, np.ndarray],
    hashes: Mapping[int, int],
    labels: Mapping[int, Label],
    multi_label: bool = False,
) -> OnlineProbe | None:
    """Fits the labelled rows among `embeddings`. Returns None until two of them differ."""
    rows = [row for row in embeddings if row in labels]
    groups = np.array([hashes[row] for row in rows], np.uint64)
    if len({labels[row] for row in rows}) < 2 or len(np.unique(groups)) < 2:
        return None
    classes = sorted({name for row in rows for name in labels[row]})
    multi_hot = np.array([[name in labels[row] for name in classes] for row in rows])
    inputs = np.array([embeddings[row] for row in rows], np.float32)
    targets = multi_hot.astype(np.float32) if multi_label else multi_hot.argmax(axis=1)
    examples = Examples.from_array(inputs, targets, groups=groups)
    head = Sigmoid() if multi_label else Softmax()
    examples = as_regression(examples, head, len(classes), class_weighting=not multi_label)
    fit = _fit_ridge(examples, multi_label)
    return OnlineProbe(classes, embeddings, rows, multi_hot, multi_label, examples, fit)


def _fit_ridge(examples: Examples, multi_label: bool) -> RidgeFit:
    probe = Ridge((FeatureBlock("embedding", examples.shape),))
    with single_threaded_blas():
        return probe.fit_ridge(examples, Sigmoid() if multi_label else Softmax(), seed=0)
