"""The baseline for tables: the random forest of the second paper."""

from sklearn.ensemble import RandomForestClassifier

from keras_ensembles.config import machine
from keras_ensembles.data.labelled import Examples


def fit_forest(examples: Examples, seed: int) -> RandomForestClassifier:
    # Threads cost more than they save on a small table.
    threads = machine.core_count() if len(examples) > 2000 else 1
    forest = RandomForestClassifier(500, max_features="sqrt", random_state=seed, n_jobs=threads)
    return forest.fit(examples.inputs, examples.labels)
