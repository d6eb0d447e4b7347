"""Decides by cross-validation which of the inputs beside an image are worth keeping.

A run needs every input that it keeps whenever it predicts, and an uninformative input costs
accuracy. Sets of inputs are compared by the leave-one-group-out loss of a kernel ridge regression,
which is exact and takes a fraction of a second. An input stays only for a gain that is both
statistically significant and of some size, so the choice can hardly flatter the run's estimate.
"""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import Examples, take_rows
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.members.probes.least_squares import best_penalty, gram_matrix
from keras_ensembles.members.probes.probe import as_regression, single_threaded_blas
from keras_ensembles.targets.target import Target

_MAX_ROWS = 800
# Up to this many optional inputs are judged one by one. More are judged together.
_MAX_SEPARATE_INPUTS = 10
_MIN_GAIN = 0.005  # This is a share of the labels' variance.
_MIN_Z_SCORE = 2.0
# Trying several inputs alone gives chance more tries, so each must pass a stricter test.
_MIN_Z_SCORE_ALONE = 2.8


def useless_inputs(
    optional: Collection[str],
    preprocessor: Preprocessor,
    rows: pd.DataFrame,
    train: Examples,
    target: Target,
    seed: int,
) -> list[str]:
    """Returns those of the `optional` inputs that add nothing to the others.

    Args:
        optional: The inputs that may be dropped.
        preprocessor: The encoders of all inputs.
        rows: The training inputs.
        train: The same examples, encoded.
        target: The fitted target.
        seed: The seed of the sample, if the examples are many.
    """
    if not optional:
        return []
    sample = np.sort(np.random.RandomState(seed).permutation(len(train))[:_MAX_ROWS])
    features = take_rows(train.features, sample)

    def gram_matrix_of(names: Collection[str]) -> np.ndarray:
        subset = preprocessor.select(names)
        encoded = subset.encode_reusing(rows.iloc[sample], preprocessor, features)
        blocks = subset.embedding_blocks(encoded)
        semantic = (x for s in subset.subspaces if s.is_semantic for x in s.blocks)
        return _mean_gram_matrix(np.asarray(blocks[name]) for name in semantic)

    separate = len(optional) <= _MAX_SEPARATE_INPUTS
    candidates = [(name,) for name in optional] if separate else [tuple(optional)]
    with single_threaded_blas():
        comparison = _Comparison(
            gram_matrix_of([name for name in preprocessor.inputs if name not in optional]),
            {names: gram_matrix_of(names) for names in candidates},
            dataclasses.replace(train[sample], features={"inputs": np.empty((len(sample), 0))}),
            target,
        )
        kept = comparison.select()
    return [name for names in candidates if names not in kept for name in names]


_Candidate = tuple[str, ...]  # These inputs are kept or dropped together.


class _Comparison:
    """Compares sets of candidates on top of the required inputs, from their Gram matrices."""

    def __init__(
        self,
        required: np.ndarray,
        candidates: Mapping[_Candidate, np.ndarray],
        examples: Examples,
        target: Target,
    ) -> None:
        self._required, self._candidates, self._head = required, candidates, target.head
        self._examples = as_regression(examples, target.head, target.output_size)
        labels = examples.labels
        self._labels = labels if labels.ndim > 1 else np.eye(target.output_size)[labels]
        self._losses = functools.cache(self._per_example_losses)

    def select(self) -> frozenset[_Candidate]:
        """Starts from all candidates or from those that help alone, and then drops any spare."""
        nothing: frozenset[_Candidate] = frozenset()
        kept = frozenset(self._candidates)
        if not self._is_better(kept, nothing, _MIN_Z_SCORE):
            kept = frozenset(
                candidate
                for candidate in self._candidates
                if self._is_better(frozenset([candidate]), nothing, _MIN_Z_SCORE_ALONE)
            )
        for candidate in (x for x in self._candidates if x in kept):
            if len(kept) > 1 and not self._is_better(kept, kept - {candidate}, z_score=1.0):
                kept -= {candidate}
        return kept

    def _is_better(
        self, first: frozenset[_Candidate], second: frozenset[_Candidate], z_score: float
    ) -> bool:
        """Tests whether `first` has the lower loss, with a standard error by groups."""
        gains = self._losses(second) - self._losses(first)
        group_sums = np.bincount(pd.factorize(self._examples.groups)[0], gains - gains.mean())
        standard_error = np.linalg.norm(group_sums) / len(gains)
        min_gain = _MIN_GAIN * self._labels.var(axis=0).sum()
        return bool(gains.mean() > max(z_score * standard_error, min_gain))

    def _per_example_losses(self, candidates: frozenset[_Candidate]) -> np.ndarray:
        """Returns the squared errors of the calibrated, held-out predictions."""
        kernels = [self._required]
        if candidates:
            linear = np.mean(
                [x for key, x in self._candidates.items() if key in candidates], axis=0
            )
            norms = np.diag(linear)
            gaussian = np.exp(linear - (norms[:, None] + norms) / 2)
            # The product in the second kernel lets the inputs interact.
            kernels = [self._required + linear, self._required * (1 + gaussian) + gaussian]
        trials = (best_penalty(kernel, self._examples, self._head) for kernel in kernels)
        predictions = min(trials, key=lambda trial: trial.error).predictions
        factor, offset = self._head.link(predictions, self._examples.labels)
        errors = self._head.scores(factor * predictions + offset) - self._labels
        return np.asarray(self._examples.sample_weights * np.square(errors).sum(axis=1))


def _mean_gram_matrix(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Returns the mean of the blocks' Gram matrices, each centred and scaled to unit variance."""
    grams = [gram_matrix(block - block.mean(axis=0)) for block in blocks]
    return np.asarray(np.mean([x * len(x) / max(np.trace(x), 1e-12) for x in grams], axis=0))
