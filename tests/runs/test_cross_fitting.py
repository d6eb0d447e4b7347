"""Simulated members: a shared signal, and noise of their own that averaging removes."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from keras_ensembles.data.labelled import Examples
from keras_ensembles.inference.calibration import fit_temperature
from keras_ensembles.inference.scores import accuracy
from keras_ensembles.runs.cross_fitting import cross_fit, held_out_answers


def simulate(count, members):
    random = np.random.default_rng(0)
    signal = random.normal(0, 2, (count, 5))
    labels = (signal + random.gumbel(size=signal.shape)).argmax(-1)
    logits = signal + random.normal(0, 1.2, (members, count, 5))
    data = SimpleNamespace(
        train=Examples(signal, labels),
        train_names=list(map(str, range(count))),
        class_names="abcde",
        held_out=lambda member: np.arange(count) % 5 == member % 5,
    )
    tasks = [
        SimpleNamespace(job=SimpleNamespace(index=i), scored=[data.train[data.held_out(i)]])
        for i in range(members)
    ]
    store = SimpleNamespace(logits=lambda job, _: logits[job.index][data.held_out(job.index)])
    return cross_fit(data, tasks, store, "softmax"), special.softmax(logits, -1).mean(0), labels


def test_extrapolation_comes_nearer_to_the_whole_ensemble():
    folds, whole, labels = simulate(20_000, members=10)
    truth, counted = accuracy(whole, labels), accuracy(folds.scored.scores, labels)
    assert abs(folds.extrapolated_accuracy - truth) < abs(counted - truth) / 2
    best, plain = (fit_temperature(s, labels, "softmax") for s in (whole, folds.scored.scores))
    assert abs(folds.calibration.temperature - best) < abs(plain - best) / 2


@pytest.mark.parametrize(("count", "members"), [(5, 1), (50, 6)])
def test_one_voter_gives_nothing_to_extrapolate(count, members):
    folds, *_ = simulate(count, members)
    assert folds.extrapolated_accuracy is None
    assert np.isfinite(held_out_answers(folds.scored, "softmax").scores).all()


def test_an_examples_label_has_no_say_in_its_reported_confidence():
    scored = simulate(50, members=10)[0].scored
    before = held_out_answers(scored, "softmax").scores
    scored.examples.labels[0] = scored.scores[0].argmin()
    after = held_out_answers(scored, "softmax").scores
    assert (before[0] == after[0]).all() and (before[1] != after[1]).all()
