"""The one comparison by which a run chooses among candidates: inputs, backbones and members.

A candidate is scored by the leave-one-group-out predictions of ridge regressions, which stand in
for the ensemble. They are exact, and take a fraction of a second. The loss is the squared error of
the calibrated scores, as a share of the labels' variance, so guessing gives 1 for every target.

The burden of proof lies with the unusual choice. What seldom helps is added only if it `gains`.
What usually helps is dropped only if the run `loses_nothing` without it.
"""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.data.examples import Examples, Features
from keras_ensembles.data.splitting import shuffled_classes
from keras_ensembles.encoders.backbones.frozen_backbone import PATCHES
from keras_ensembles.members.probes.least_squares import best_penalty
from keras_ensembles.members.probes.linear_probes import last_layers, linear_probe
from keras_ensembles.members.probes.ordinal import OrdinalHead
from keras_ensembles.members.probes.probe import as_regression, single_threaded_blas
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.targets.target import Target

SAMPLE_SIZE = 600
# A smaller change in the loss does not count. It is about half a point of accuracy.
MARGIN = 0.01


def sampled_rows(strata: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Returns ascending rows. The strata take turns, so that a rare one keeps all its examples."""
    turn = np.empty(len(strata))
    for rows in shuffled_classes(strata, seed):
        turn[rows] = np.arange(len(rows))
    return np.sort(np.argsort(turn, kind="stable")[:size])


class Comparison:
    """Scores candidates on the same examples. All classes count equally.

    Each candidate's score is an array with the loss of every example.
    """

    def __init__(self, examples: Examples, target: Target, seed: int) -> None:
        """`examples` has the labels, groups and weights. The candidates bring the features."""
        self._examples, self._target, self._seed = examples, target, seed
        labels, self._is_balanced = examples.labels, examples.labels.ndim == 1
        self._weights = examples.loss_weights(self._is_balanced).astype(float)
        self._labels = np.eye(target.output_size)[labels] if self._is_balanced else labels
        centred = self._labels - np.average(self._labels, axis=0, weights=self._weights)
        self._variance = max(self.mean(np.square(centred).sum(axis=1)), 1e-12)
        self._probe_logits: dict[tuple[FeatureBlock, ...], np.ndarray] = {}

    def gains(self, challenger: np.ndarray, incumbent: np.ndarray, tests: int = 1) -> bool:
        """Returns whether the challenger is better by more than the margin, as one of `tests`."""
        return self._difference(challenger, incumbent).exceeds(MARGIN, tests)

    def loses_nothing(self, challenger: np.ndarray, incumbent: np.ndarray) -> bool:
        """Returns whether the challenger is shown to be worse by less than the margin."""
        return self._difference(challenger, incumbent).exceeds(-MARGIN)

    def mean(self, losses: np.ndarray) -> float:
        return float(np.average(losses, weights=self._weights))

    def of_blocks(self, blocks: Sequence[FeatureBlock], features: Features) -> np.ndarray:
        """Scores linear probes on the blocks of some backbones."""
        whole = [block for block in blocks if block.depth]
        logits = (self._probe(last_layers(whole), features) + self._probe(whole, features)) / 2
        if not (patches := [block for block in blocks if block.source == PATCHES]):
            return self._best([logits])
        patch_logits = self._probe(patches, features)
        return self._best([patch_logits, (logits + patch_logits) / 2])

    def of_kernels(self, kernels: Iterable[np.ndarray]) -> np.ndarray:
        """Scores the best of some kernel matrices."""
        examples = self._as_regression({"nothing": np.empty((len(self._labels), 0))})
        with single_threaded_blas():
            trials = [best_penalty(kernel, examples, self._target.head) for kernel in kernels]
        return self._best(self._calibrated(x.predictions, examples.labels) for x in trials)

    def of_order(self, embedding: np.ndarray, ranks: tuple[int, ...]) -> np.ndarray:
        """Scores a linear probe on the ranks of the classes or, without any, on the classes."""
        head = OrdinalHead(ranks) if ranks else self._target.head
        examples = dataclasses.replace(self._examples, features={"embedding": embedding})
        examples = as_regression(examples, head, self._target.output_size, self._is_balanced)
        with single_threaded_blas():
            fit = Ridge((FeatureBlock("embedding", embedding.shape[1:]),)).fit_ridge(
                examples, head, self._seed
            )
        factor, offset = head.link(fit.held_out_predictions, fit.held_out_targets)
        if ranks:  # Its offsets hold the classes' shares, whereas all classes count equally here.
            offset = offset - np.log(np.maximum(self._labels.sum(axis=0), 1))
        return self._best([factor * fit.held_out_predictions + offset])

    def _probe(self, blocks: Sequence[FeatureBlock], features: Features) -> np.ndarray:
        if (key := tuple(blocks)) not in self._probe_logits:
            probe = linear_probe(blocks)
            examples = self._as_regression({x.name: features[x.name] for x in probe.blocks})
            with single_threaded_blas():
                fit = probe.fit_ridge(examples, self._target.head, self._seed)
            self._probe_logits[key] = self._calibrated(
                fit.held_out_predictions, fit.held_out_targets
            )
        return self._probe_logits[key]

    def _as_regression(self, features: Features) -> Examples:
        examples, target = dataclasses.replace(self._examples, features=features), self._target
        return as_regression(examples, target.head, target.output_size, self._is_balanced)

    def _calibrated(self, predictions: np.ndarray, regression_targets: np.ndarray) -> np.ndarray:
        factor, offset = self._target.head.link(predictions, regression_targets)
        return np.asarray(factor * predictions + offset)

    def _best(self, candidate_logits: Iterable[np.ndarray]) -> np.ndarray:
        errors = (self._target.head.scores(x) - self._labels for x in candidate_logits)
        return min((np.square(x).sum(axis=1) / self._variance for x in errors), key=self.mean)

    def _difference(self, challenger: np.ndarray, incumbent: np.ndarray) -> PairedDifference:
        return PairedDifference.of(incumbent - challenger, self._examples.groups, self._weights)
