import json

import keras
import numpy as np
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

from keras_ensembles import InputError, build_member, decompose
from keras_ensembles.decomposition import linear_program
from keras_ensembles.decomposition.subnetworks import error_statistics


@given(st.integers(2, 101), st.integers(2, 12), st.integers(0, 1000))
def test_masks_drop_half_of_the_units_and_leave_none_out(units, count, seed):
    masks = linear_program.draw_masks(units, count, np.random.default_rng(seed))
    assert ((~masks).sum(axis=1) == units // 2).all() and masks.any(axis=0).all()


@pytest.mark.parametrize(
    ("model", "shape", "classes"), [("mlp-2-60", (6,), 2), ("vgg-5-8", (8, 8, 1), 3)]
)
def test_subnetworks_sum_to_the_network_and_each_fits_the_data(model, shape, classes):
    keras.utils.set_random_seed(0)
    network = build_member(model, shape, classes)
    inputs = np.random.default_rng(0).normal(size=(20, *shape)).astype(np.float32)
    network.layers[-1].bias.assign(-network(inputs).numpy().mean(axis=0))
    labels = network(inputs).numpy().argmax(-1)
    parts = decompose(network, inputs, labels, subnetworks=4)
    assert len(set(labels)) == classes and len(parts) == 4
    np.testing.assert_allclose(sum(part(inputs) for part in parts), network(inputs), atol=5e-3)
    for part in parts:
        assert (part(inputs).numpy().argmax(-1) == labels).all()
        weights = np.vstack(part.layers[-1].get_weights())
        assert (weights == 0).all(axis=1).sum() >= len(weights) // 2


def test_the_two_failures_are_told_apart():
    features = np.array([[1.0, 0.0], [0.0, 1.0]])
    with pytest.raises(linear_program.NotFittedError, match="1 of 2 training examples"):
        linear_program.solve(features, np.eye(2), np.array([0, 0]), 2, seed=0)
    with pytest.raises(
        linear_program.NoSolutionError, match=samples.as_keywords("fewer --subnetworks")
    ):
        linear_program.solve(features, np.eye(2), np.array([0, 1]), 2, seed=0)


def test_the_check_finds_each_kind_of_wrong_solution():
    parts, logits = np.ones((2, 4, 2)), np.zeros((2, 1, 2))
    assert len(linear_program.violations(parts, np.ones((4, 2)), logits, np.array([0]))) == 3


def test_error_correlations():
    predictions = np.eye(2)[[[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]]]
    found = error_statistics(predictions, np.zeros(4, int))
    assert found["error_correlations"][0] == [pytest.approx(1), 1, pytest.approx(-1), None]
    assert found["mean_error_correlation"] == pytest.approx(-1 / 3)


def test_a_model_without_logits_is_refused():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "softmax")])
    with pytest.raises(InputError, match="a logit per class"):
        decompose(model, np.eye(2), [0, 1])


def test_the_command_saves_subnetworks_that_load_and_a_picture(cli, tmp_path):
    samples.plants(45).drop(columns="soil").to_csv(tmp_path / "a.csv", index=False)
    flags = f"--dataset={tmp_path}/a.csv", f"--run_dir={tmp_path}/run", "--model=mlp-3-60"
    status, output, errors = cli("decompose", *flags, "--subnetworks=3")
    assert status == 0 and "Sub-network 2" in output, errors
    folder = tmp_path / "run" / "decomposition"
    assert (
        len(json.loads((folder / "decomposition.json").read_text())["subnetwork_accuracies"]) == 3
    )
    part = keras.saving.load_model(folder / "subnetwork_2.keras")
    logits = part({"numbers": samples.plants(45).iloc[:, :2].to_numpy(np.float32)}).numpy()
    assert (logits.argmax(-1) == np.arange(45) % 3).sum() >= 36  # Its training rows, at least.
    assert (folder / "decomposition.png").stat().st_size > 5000
