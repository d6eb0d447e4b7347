import time

import psutil
import pytest
import samples
from sklearn.ensemble import RandomForestClassifier

import keras_ensembles
from keras_ensembles.config.settings import Settings
from keras_ensembles.execution.local_workers import LocalWorker
from keras_ensembles.fitting import baseline
from keras_ensembles.selection.steps import prepare


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(baseline, "LocalWorker", LocalWorker)
    return prepare(samples.plants(), Settings())


def test_its_process_gives_the_figure_of_a_forest_on_the_same_folds(data, tmp_path):
    rows, labels, correct = data.train.features["columns"], data.train.labels, 0
    for own in map(data.folds.held_out, range(5)):
        forest = RandomForestClassifier(20, random_state=0).fit(rows[~own], labels[~own])
        correct += sum(forest.predict(rows[own]) == labels[own])
    metrics = keras_ensembles.train(samples.plants(), tmp_path, networks=False).metrics
    assert metrics["forest_accuracy"] == correct / len(labels)
    assert metrics["against_forest"] == "level"


def test_it_does_not_outlive_an_interruption(data, monkeypatch):
    monkeypatch.setattr(baseline, "_TREES", 10**6)
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), baseline.baselines(data, seed=0):
        while not (children := set(psutil.Process().children()) - before):
            time.sleep(0.01)
        raise KeyboardInterrupt
    assert not any(child.is_running() for child in children)
