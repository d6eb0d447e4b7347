"""`paper`'s stored results cost many hours, so `fixtures/frozen` pins its keys and weights."""

import json

import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.selection.steps import prepare

FIXTURES = samples.ROOT / "tests" / "fixtures"
SHORT = {
    ("paper", "images.npz"): "resnet-8-2",
    ("paper", "table.csv"): "mlp-2-6",
}


def default_keys(recipe, data):
    settings = Settings(recipe=recipe, precision="float32", unlabelled=())
    prepared = prepare(open_dataset(FIXTURES / "version_1" / data, settings), settings)
    return [task.job.key for task in plan_members(settings, prepared)]


def short_member(recipe, data, run_dir):
    short = {
        "model": SHORT[recipe, data],
        "members": 1,
        "epochs": 3,
        "folds": 2,
        "workers": 0,
        "unlabelled": (),
    }
    source = FIXTURES / "version_1" / data
    ensemble = keras_ensembles.train(source, run_dir, recipe=recipe, precision="float32", **short)
    (key,) = samples.stored_weights(run_dir)
    return key, np.concatenate([array.ravel() for array in ensemble.members[0].get_weights()])


@pytest.mark.parametrize(("recipe", "data"), SHORT)
def test_the_default_members_keep_their_store_keys(recipe, data):
    pinned = json.loads((FIXTURES / "frozen" / "keys.json").read_text())
    assert default_keys(recipe, data) == pinned[f"{recipe} {data}"]


@pytest.mark.parametrize(("recipe", "data"), SHORT)
def test_a_short_member_keeps_its_key_and_its_weights(recipe, data, tmp_path):
    key, weights = short_member(recipe, data, tmp_path)
    with np.load(FIXTURES / "frozen" / "weights.npz") as pinned:
        # Three Adam steps move a weight by 3e-3, so this allows rounding and nothing else.
        np.testing.assert_allclose(weights, pinned[key], rtol=1e-4, atol=1e-4)
