import pandas as pd

from benchmarks.tables import mean_ranks
from keras_ensembles.study.leads import sign_counts


def test_means_that_differ_by_stored_rounding_tie():
    accuracy = pd.DataFrame(
        {"a": [70.0, 66.66670, 50.0], "b": [60.0, 66.66665, 55.0], "c": [65.0, 10.0, 60.0]}
    )
    assert sign_counts(accuracy["a"] - accuracy["b"])["Wins, ties, losses"] == "1, 1, 1"
    expected = accuracy.round(2).rank(axis=1, ascending=False).mean()
    assert mean_ranks(accuracy.assign(not_run=float("nan"))).to_dict() == expected.to_dict()
