"""Simulated members: a shared signal, and noise of their own that averaging removes."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from keras_ensembles.models.heads import Softmax
from keras_ensembles.runs.cross_fitting import cross_fit, held_out_answers
from keras_ensembles.sources.folds import Folds
from keras_ensembles.sources.labelled import Dataset, Examples, Split
from keras_ensembles.training.scheduler import Task
from keras_ensembles.uncertainty.calibration import fit_head_temperature
from keras_ensembles.uncertainty.metrics import accuracy


def simulate(count, members):
    random = np.random.default_rng(0)
    signal = random.normal(0, 2, (count, 5))
    labels = (signal + random.gumbel(size=signal.shape)).argmax(-1)
    logits = signal + random.normal(0, 1.2, (members, count, 5))
    data = SimpleNamespace(
        train=Examples(signal, labels),
        source=Dataset("", tuple("abcde"), Split(labels, None), None),
        folds=Folds(5, np.arange(count) % 5, np.arange(count)),
    )
    tasks = [
        Task(SimpleNamespace(index=i), [data.train[data.folds.held_out(i % 5)]], fold=i % 5)
        for i in range(members)
    ]
    store = SimpleNamespace(
        logits=lambda job, _: logits[job.index][data.folds.held_out(job.index % 5)]
    )
    return cross_fit(data, tasks, store, Softmax()), special.softmax(logits, -1).mean(0), labels


def test_extrapolation_comes_nearer_to_the_whole_ensemble():
    folds, whole, labels = simulate(20_000, members=10)
    truth, counted = accuracy(whole, labels), accuracy(folds.held_out.scores, labels)
    assert abs(folds.extrapolated_accuracy - truth) < abs(counted - truth) / 2
    best, plain = (
        fit_head_temperature(s, labels, Softmax()) for s in (whole, folds.held_out.scores)
    )
    assert abs(folds.calibration.temperature - best) < abs(plain - best) / 2


@pytest.mark.parametrize(("count", "members"), [(5, 1), (50, 6)])
def test_one_voter_gives_nothing_to_extrapolate(count, members):
    folds, *_ = simulate(count, members)
    assert folds.extrapolated_accuracy is None
    assert np.isfinite(held_out_answers(folds.held_out, Softmax()).scores).all()


def test_an_examples_label_has_no_say_in_its_reported_confidence():
    scored = simulate(50, members=10)[0].held_out
    before = held_out_answers(scored, Softmax()).scores
    scored.examples.labels[0] = scored.scores[0].argmin()
    after = held_out_answers(scored, Softmax()).scores
    assert (before[0] == after[0]).all() and (before[1] != after[1]).all()
