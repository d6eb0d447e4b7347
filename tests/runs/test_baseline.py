import numpy as np
import psutil
import pytest

from keras_ensembles.runs import forest_process

ROWS = np.random.default_rng(0).normal(size=(60, 3))
JOB = ROWS, ROWS[:, 0] > 0, [np.arange(60) < 20]


def test_the_child_gives_the_forests_answers():
    with forest_process.in_child(*JOB, 20, 0) as result:
        (found,) = result()
    np.testing.assert_array_equal(found, forest_process.forest_hits(*JOB, 20, 0)[0])
    assert len(found) == 20 and found.mean() > 0.8


def test_it_does_not_outlive_an_interruption():
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), forest_process.in_child(*JOB, 10**6, 0):
        (child,) = set(psutil.Process().children()) - before
        raise KeyboardInterrupt
    assert not child.is_running()
