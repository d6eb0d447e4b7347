import numpy as np
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

from keras_ensembles import InputError
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.splitting import Splitter, balanced_rows

counts = st.lists(st.integers(4, 30), min_size=2, max_size=6)
seeds = st.integers(0, 2**31 - 1)


def dataset(sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    return Dataset("set", tuple(map(str, range(len(sizes)))), Split(labels, None), None)


def subset(data, size, seed):
    return balanced_rows(data.train.labels, data.label_texts, size, seed)


@given(counts, seeds)
def test_subsets_are_balanced_nested_and_without_repeats(sizes, seed):
    data = dataset(sizes)
    small, large = subset(data, 2, seed), subset(data, 4, seed)
    assert np.bincount(data.train.labels[large]).tolist() == [4] * len(sizes)
    assert set(small) < set(large) and len(set(large)) == len(large)


def test_the_seed_decides_the_subset():
    first, again, other = (subset(dataset([30, 30]), 5, seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_too_many_samples_are_refused_with_the_most_there_are():
    with pytest.raises(InputError, match=samples.as_keywords("--samples_per_class to 4 or less")):
        subset(dataset([9, 4]), 5, 0)


@given(counts, st.integers(2, 7), seeds)
def test_folds_spread_every_class_evenly(sizes, folds, seed):
    labels = dataset(sizes).train.labels
    fold_of = Splitter(folds, seed).assign(labels)
    for rows in (labels >= 0, *(labels == label for label in range(len(sizes)))):
        assert np.ptp(np.bincount(fold_of[rows], minlength=folds)) <= 1


@given(counts)
def test_class_weights_give_each_class_the_same_total(sizes):
    labels = dataset(sizes).train.labels
    totals = np.bincount(labels, Examples.from_array(labels, labels).loss_weights(True))
    np.testing.assert_allclose(totals, len(labels) / len(sizes), rtol=1e-5)


@given(counts, st.integers(2, 7), seeds)
def test_splits_keep_groups_whole_and_test_every_example_once(sizes, folds, seed):
    labels = dataset(sizes).train.labels
    groups = np.random.default_rng(seed).integers(0, len(labels), len(labels))
    groups[:2] = -1, -2
    splits = list(Splitter(folds, seed).split(labels, groups))
    assert (sum(test for _, test in splits) == 1).all()
    assert all(not set(groups[train]) & set(groups[test]) for train, test in splits)


@given(st.integers(2, 10), seeds)
def test_classes_in_rotation_are_never_held_out_whole(classes, seed):
    labels = np.arange(10 * classes) % classes
    for train, _ in Splitter(classes, seed).split(labels):
        assert set(labels[train]) == set(labels)
