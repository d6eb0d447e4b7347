"""A forest of small, extremely randomised trees, written as matrix products.

Kernels and networks are smooth, and blur the sharp thresholds behind a rare class or an amount
that is often zero. The thresholds of these trees are drawn at random, and a leaf holds rows of
five or more groups, so an export holds no value of a training row.
"""

import dataclasses
import itertools

import numpy as np
from keras import KerasTensor, layers, ops
from scipy import special
from sklearn.tree import ExtraTreeRegressor

from keras_ensembles.data.examples import Examples
from keras_ensembles.layers import apply_with_weights, dense
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.heads import Head, fit_sigmoids

_TREES = 100
_LEAVES = 48
_MIN_ROWS_PER_LEAF = 5
_MAX_ROWS = 10_000
_MIN_PROBABILITY = 0.003
# A split is a steep ramp rather than a step, so that rounding cannot move a row to another leaf.
_STEEPNESS = 100.0
_WRONG_TURN = 20.0  # After a softmax, a leaf with this penalty gets no weight.
_BATCH_SIZE = 1024


@dataclasses.dataclass(frozen=True)
class Trees(Probe):
    """A classifier of two classes.

    Its arrays are each split's feature and threshold, each leaf's path and class shares, and the
    Platt scaling of those shares, which is fitted to the out-of-bag predictions.

    Attributes:
        feature_share: The share of the features that each split chooses from.
    """

    feature_share: float = 0.6

    def __str__(self) -> str:
        return f"{_TREES} bagged trees of {_LEAVES} leaves, {self.feature_share} of the features"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        sample = examples.sample(_MAX_ROWS, seed)
        inputs, random = sample.inputs.astype(np.float32), np.random.RandomState(seed)
        group_of = np.unique(np.asarray(sample.groups), return_inverse=True)[1]
        trees, totals, votes = [], np.zeros(sample.labels.shape), np.zeros((len(sample), 1))
        for _ in range(_TREES):
            counts = _bootstrap_counts(group_of, random)
            tree = ExtraTreeRegressor(
                min_samples_leaf=_MIN_ROWS_PER_LEAF,
                max_features=self.feature_share,
                max_leaf_nodes=_LEAVES,
                random_state=random,
            ).fit(inputs, sample.labels, counts * sample.sample_weights, check_input=False)
            is_out_of_bag = np.bincount(group_of, counts)[group_of, None] == 0
            totals += is_out_of_bag * tree.predict(inputs, check_input=False)
            votes += is_out_of_bag
            trees.append(_as_arrays(tree))
        features, thresholds, paths, offsets, values = map(np.stack, zip(*trees, strict=True))
        shift = 0.5 + _MIN_PROBABILITY  # The regression targets were centred.
        log_odds = np.diff(np.log(totals / np.maximum(votes, 1) + shift))
        link = np.hstack(fit_sigmoids(log_odds, sample.labels[:, 1:] > 0, prior_slope=1.0))
        values = (values.reshape(-1, 2) + shift) / _TREES
        return [features.ravel(), thresholds.ravel(), paths, offsets, values, link]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        features, thresholds, paths, offsets, values, (slope, offset) = arrays
        outputs = []
        for batch in np.array_split(inputs, 1 + len(inputs) // _BATCH_SIZE):
            margins = _STEEPNESS * (batch[:, features.astype(int)] - thresholds) + 0.5
            goes_right = np.clip(margins, 0, 1).reshape(len(batch), _TREES, -1)
            scores = (goes_right.swapaxes(0, 1) @ paths).swapaxes(0, 1) + offsets
            outputs.append(special.softmax(scores, axis=-1).reshape(len(batch), -1) @ values)
        return np.asarray(slope * np.log(np.vstack(outputs)) + [0, offset])

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        features, thresholds, paths, offsets, values, (slope, offset) = arrays
        compared = ops.take(inputs, features.astype(np.int32), axis=1)
        margins = layers.Rescaling(_STEEPNESS, (0.5 - _STEEPNESS * thresholds).tolist())(compared)
        goes_right = layers.Reshape((_TREES, _LEAVES - 1))(ops.clip(margins, 0.0, 1.0))
        by_tree = layers.EinsumDense("bts,tsl->btl", offsets.shape, bias_axes="tl")
        in_leaf = layers.Softmax()(apply_with_weights(by_tree, goes_right, paths, offsets))
        outputs = dense(layers.Flatten()(in_leaf), values, np.zeros(values.shape[1], np.float32))
        logarithms = ops.log(ops.maximum(outputs, _MIN_PROBABILITY))
        return layers.Rescaling(float(slope), [0.0, float(offset)])(logarithms)


def _bootstrap_counts(group_of: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Draws groups with replacement, and gives each one's count to one of its rows."""
    shuffled = random.permutation(len(group_of))
    chosen = shuffled[np.unique(group_of[shuffled], return_index=True)[1]]
    return np.bincount(random.choice(chosen, len(chosen)), minlength=len(group_of))


def _as_arrays(estimator: ExtraTreeRegressor) -> tuple[np.ndarray, ...]:
    """Returns one of scikit-learn's trees as arrays, padded to the full number of leaves.

    `goes_right @ paths + offsets` gives a leaf 0 if a row takes every turn on the way to it, and
    `-_WRONG_TURN` for each turn that the row does not take.
    """
    tree = estimator.tree_
    features, thresholds = np.zeros((2, _LEAVES - 1))
    paths, offsets = np.zeros((_LEAVES - 1, _LEAVES)), np.full(_LEAVES, -10 * _WRONG_TURN)
    values = np.zeros((_LEAVES, tree.n_outputs))
    splits, leaves = itertools.count(), itertools.count()

    def visit(node: int, turns: np.ndarray) -> None:
        if tree.children_left[node] < 0:
            leaf = next(leaves)
            paths[:, leaf], offsets[leaf] = turns, -np.maximum(turns, 0).sum()
            values[leaf] = tree.value[node, :, 0]
            return
        split = next(splits)
        features[split], thresholds[split] = tree.feature[node], tree.threshold[node]
        turn = _WRONG_TURN * (np.arange(_LEAVES - 1) == split)
        visit(tree.children_left[node], turns - turn)
        visit(tree.children_right[node], turns + turn)

    visit(0, np.zeros(_LEAVES - 1))
    return features, thresholds, paths, offsets, values
