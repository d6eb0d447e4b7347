"""Simulated members: a shared signal, and noise of their own that averaging removes."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.splitting import Folds
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.fitting.cross_validation import _outer_splits, cross_validate
from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.heads import fit_temperature


def simulate(count, members, first_label=None):
    random = np.random.default_rng(0)
    signal = random.normal(0, 2, (count, 5))
    labels = (signal + random.gumbel(size=signal.shape)).argmax(-1)
    labels[0] = labels[0] if first_label is None else first_label
    logits = signal + random.normal(0, 1.2, (members, count, 5))
    data = SimpleNamespace(
        target=Classification(tuple("abcde"), "cross_entropy"),
        preprocessor=SimpleNamespace(embedding=lambda x: x["inputs"], times=lambda x: None),
        train=Examples.from_array(signal, labels),
        source=Dataset("", tuple("abcde"), Split(labels, None), None),
        folds=Folds(5, np.arange(count) % 5, np.arange(count)),
    )
    member = SimpleNamespace(prior_examples=0)
    tasks = [
        Task(
            SimpleNamespace(index=i, member=member),
            [data.train[data.folds.held_out(i % 5)]],
            fold=i % 5,
        )
        for i in range(members)
    ]
    store = SimpleNamespace(
        logits=lambda job, _: logits[job.index][data.folds.held_out(job.index % 5)]
    )
    return cross_validate(data, tasks, store), special.softmax(logits, -1).mean(0), labels


def test_extrapolation_comes_nearer_to_the_whole_ensemble():
    folds, whole, labels = simulate(20_000, members=10)
    truth, counted = (
        folds.target.score(s, labels) for s in (whole, folds.held_out.member_outputs.scores)
    )
    assert abs(folds.extrapolated - truth) < abs(counted - truth) / 2
    best, plain = (
        fit_temperature(np.log(s), labels) for s in (whole, folds.held_out.member_outputs.scores)
    )
    assert abs(folds.target.calibration.temperature - best) < abs(plain - best) / 2


@pytest.mark.parametrize("members", [5, 10])
def test_the_interval_holds_the_whole_ensembles_accuracy(members):
    folds, whole, labels = simulate(3000, members)
    interval = folds.target.metrics(folds.outputs, labels, None)["accuracy_interval"]
    low, high = folds.widened(interval)
    assert low < interval[1] < folds.target.score(whole, labels) < high


@pytest.mark.parametrize(("count", "members"), [(5, 1), (50, 6)])
def test_one_network_per_fold_gives_nothing_to_extrapolate(count, members):
    folds, *_ = simulate(count, members)
    assert folds.extrapolated is None
    assert np.isfinite(folds.outputs["scores"]).all()


def test_an_examples_label_has_no_say_in_its_reported_confidence():
    before = simulate(50, members=10)[0].outputs["scores"]
    after = simulate(50, members=10, first_label=before[0].argmin())[0].outputs["scores"]
    assert (before[0] == after[0]).all() and (before[1:] != after[1:]).any()


def test_weights_follow_the_better_kind_and_no_fold_chooses_its_own():
    labels, fold_of, target = (
        np.arange(100) % 2,
        np.arange(100) // 20,
        Classification("ab", "cross_entropy"),
    )
    each = np.stack([0.1 + 0.8 * np.eye(2)[labels], np.full((100, 2), 0.5)], axis=1)
    assert target.member_weights(each, labels)[0] > 0.95

    def weights(labels):
        splits = _outer_splits(fold_of, is_forward=False)
        return np.repeat([target.member_weights(each[x], labels[x]) for x, _ in splits], 20, axis=0)

    before, after = weights(labels), weights(np.where(fold_of == 0, 1 - labels, labels))
    assert (before[:20] == after[:20]).all() and not np.allclose(before[20:], after[20:])
