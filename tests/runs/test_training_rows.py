"""`evaluate` and `compare` leave out a run's training rows, and no row that repeats by chance."""

import numpy as np
import pandas as pd
import pytest

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.data.training_rows import are_training_rows, repeat_rate


@pytest.mark.parametrize("combinations", [8, 64, 729, 2187, 10**9])
@pytest.mark.parametrize("seed", range(3))
def test_copies_are_found_and_chance_repeats_are_not(combinations, seed):
    random = np.random.default_rng(seed)
    old, new = np.split(pd.util.hash_array(random.integers(combinations, size=3300)), [300])
    rate = repeat_rate(old, np.arange(300))
    assert not are_training_rows(new, old, rate).any()
    assert not are_training_rows(np.sort(new), np.sort(old), rate).any()
    for copy in (old, random.permutation(old), old[100:200]):
        assert are_training_rows(copy, old, rate).mean() > 0.95
    appended = are_training_rows(np.append(old, new), old, rate)
    assert appended[:300].all() and appended[300:].sum() < 5


def test_a_table_of_categories_is_scored_on_all_new_rows_and_on_no_old_one(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice(list("xyz"), (1300, 7)), columns=list("abcdefg"))
    table["label"] = np.where((table["a"] == "x") ^ (random.random(1300) < 0.2), "yes", "no")
    ensemble = keras_ensembles.train(table[:300], tmp_path, networks=False, folds=2)
    assert ensemble.evaluate(table[300:])["examples"] == 1000
    assert ensemble.evaluate(table)["examples_in_training"] == 300
    with pytest.raises(InputError, match="no run was trained on"):
        keras_ensembles.compare([ensemble, ensemble], table[:300].sample(frac=1, random_state=0))


@pytest.mark.parametrize("visits, arms", [(10, 1), (12, 4), (4, 2), (25, 1)])
def test_new_subjects_of_a_repeated_design_are_no_copies(visits, arms):
    def design(subjects):
        arm = np.arange(subjects).repeat(visits) * arms // subjects
        return pd.util.hash_array(np.tile(np.arange(visits), subjects) + 100 * arm)

    old, new = design(32), design(16)
    rate = repeat_rate(old, np.arange(32).repeat(visits))
    assert not are_training_rows(new, old, rate).any()
    assert are_training_rows(old, old, rate).all()
