import time

import psutil
import pytest
import samples
from sklearn.ensemble import RandomForestClassifier

from keras_ensembles.config.settings import Settings
from keras_ensembles.execution.local_workers import LocalWorker
from keras_ensembles.fitting import baseline
from keras_ensembles.selection.steps import prepare


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(baseline, "LocalWorker", LocalWorker)
    return prepare(samples.plants(), Settings())


def test_its_process_gives_the_figure_of_a_forest_on_the_same_folds(data):
    rows, own = data.train.features["columns"], data.folds.held_out(2)
    forest = RandomForestClassifier(20, random_state=0).fit(rows[~own], data.train.labels[~own])
    with baseline.forest_baseline(data, seed=0) as metrics:
        assert metrics([2])["forest_accuracy"] == forest.score(rows[own], data.train.labels[own])


def test_it_does_not_outlive_an_interruption(data, monkeypatch):
    monkeypatch.setattr(baseline, "_TREES", 10**6)
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), baseline.forest_baseline(data, seed=0):
        while not (children := set(psutil.Process().children()) - before):
            time.sleep(0.01)
        raise KeyboardInterrupt
    assert not any(child.is_running() for child in children)
