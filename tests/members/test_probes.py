import keras
import numpy as np
import pytest
import samples
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from samples import blocks

from keras_ensembles.config.recipe import Network
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.probes.distances import kernel_matrix
from keras_ensembles.members.probes.hurdle import Hurdle
from keras_ensembles.members.probes.kernel import KernelRidge, random_frequencies
from keras_ensembles.members.probes.least_squares import dual_solution, linear_solution, trials
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.trees import Trees
from keras_ensembles.targets.heads import Softmax


def problem(count, seed=0, columns=6):
    """A ring in the first two columns, and noise in the others."""
    inputs = np.random.default_rng(seed).normal(size=(count, columns)).astype(np.float32)
    labels = Softmax().regression_targets(
        (np.hypot(inputs[:, 0], inputs[:, 1]) > 1.2).astype(int), 2
    )
    return Examples.from_array(inputs, labels, groups=np.arange(count))


def solved(probe, seen):
    return [np.float32(array) for array in probe.solve(seen, Softmax(), 0)]


def accuracy(probe, seen):
    new = problem(1000, 1, seen.inputs.shape[1])
    return np.mean(probe.apply(solved(probe, seen), new.inputs).argmax(1) == new.labels.argmax(1))


@given(st.integers(0, 100))
def test_the_shortcut_equals_refitting_without_each_group(seed):
    random, base = np.random.default_rng(seed), problem(12, seed)
    weights, groups = random.uniform(0.2, 2, 12), random.integers(6, size=12)
    whole = Examples.from_array(base.inputs, base.labels, groups=groups, weights=weights)
    near = kernel_matrix("laplace", base.inputs.astype(float), base.inputs)
    trial, rest = list(trials(near, whole))[seed % 11], groups != groups[0]
    others = whole[rest]
    dual = dual_solution(near[rest][:, rest], others, trial.penalty)
    np.testing.assert_allclose(
        trial.predictions[~rest], (near[~rest][:, rest] + 1) @ dual, atol=1e-6
    )


@pytest.mark.parametrize(
    "probe",
    [
        Ridge(blocks(2, 4)),
        KernelRidge(blocks(6), "gaussian", "plain"),
        KernelRidge(blocks(2, 4), "gaussian", "plain", standardise=True),
        KernelRidge(blocks(6), "laplace", "forest"),
        KernelRidge(blocks(6), "laplace", "learned"),
    ],
)
def test_the_keras_member_gives_the_probes_logits(probe):
    seen = problem(80)
    arrays, inputs = solved(probe, seen), np.vstack([seen.inputs, problem(20, 1).inputs])
    member = probe.model(Network(str(probe), (6,), 2), arrays)
    np.testing.assert_allclose(member(inputs), probe.apply(arrays, inputs), atol=0.02)


@pytest.mark.parametrize("metric", ["forest", "learned"])
def test_a_fitted_metric_finds_the_columns_that_matter(metric):
    seen = problem(300, columns=12)
    assert (
        accuracy(KernelRidge(blocks(12), "laplace", metric), seen)
        > accuracy(KernelRidge(blocks(12), "laplace", "plain"), seen) + 0.05
    )


@pytest.mark.parametrize("shape", ["gaussian", "laplace"])
def test_the_waves_stand_in_for_their_kernel(shape):
    rows = problem(40).inputs.astype(float) / 3
    phases = rows @ random_frequencies(shape, 6, seed=0)
    near = np.cos(phases[:, None] - phases).mean(axis=-1) * (0.92 if shape == "laplace" else 1)
    assert np.abs(near - kernel_matrix(shape, rows, rows))[~np.eye(40, dtype=bool)].max() < 0.05


def test_both_forms_of_ridge_regression_agree():
    seen = problem(30)
    dual = dual_solution(seen.inputs.astype(float) @ seen.inputs.T, seen, 0.5)
    weights, bias = linear_solution(seen, 0.5)
    np.testing.assert_allclose(
        np.vstack([weights, bias]), np.vstack([seen.inputs.T @ dual, dual.sum(0)]), atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::UserWarning")  # The interpreter is moving.
def test_a_ridge_member_survives_eight_bits_whatever_the_size_of_its_features():
    sizes = np.logspace(-2, 2, 600, dtype=np.float32)
    features = problem(200, columns=600).inputs * sizes
    weights = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32) / sizes[:, None]
    inputs = keras.Input((600,))
    member = keras.Model(inputs, Ridge(blocks(600)).layers([weights, np.zeros(4)], inputs))
    converter = tf.lite.TFLiteConverter.from_keras_model(member)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    runner = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    (found,) = runner(**dict.fromkeys(runner.get_input_details(), features)).values()
    exact = features @ weights
    assert 0 < np.std(found - exact) < 0.05 * exact.std()


@pytest.mark.parametrize("member_type", [Trees, Hurdle])
def test_trees_learn_a_sharp_corner_and_their_layers_agree(member_type):
    inputs = np.random.default_rng(0).uniform(-1, 1, (900, 5)).astype("f")
    in_corner = (inputs[:, 0] > 0.3) & (inputs[:, 1] > 0)
    amounts = (in_corner * np.exp(2 * inputs[:, 2]))[:, None] - 1
    targets = np.eye(2)[in_corner * 1] - 0.5 if member_type is Trees else amounts
    member, train = member_type(samples.blocks(5)), np.arange(600)
    examples = Examples.from_array(inputs[train], targets[train], groups=train)
    arrays = list(map(np.float32, member.solve(examples, Softmax(), seed=0)))
    logits = member.apply(arrays, inputs[600:])
    if member_type is Trees:
        assert np.mean(logits.argmax(axis=1) == in_corner[600:]) > 0.97
        # The thresholds are no row's values, but for a coincidence in float32.
        assert np.isin(arrays[1][arrays[1] != 0], inputs).mean() < 0.002
    else:
        assert np.std(logits - amounts[600:]) < 0.35 * amounts.std() and logits.min() >= -1
    model = keras.Model(rows := keras.Input((5,)), member.layers(arrays, rows))
    np.testing.assert_allclose(model(inputs[600:]), logits, atol=1e-3)
