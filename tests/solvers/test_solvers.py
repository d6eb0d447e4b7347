import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_ensembles.config.recipe import Network
from keras_ensembles.runs.weighting import cross_weighted, fit_weights
from keras_ensembles.solvers import kernel, ridge
from keras_ensembles.solvers.distances import similarities
from keras_ensembles.solvers.kinds import finished_member, solver_of
from keras_ensembles.solvers.least_squares import Problem, dual_solution, trials


def problem(count, seed=0, columns=6):
    """A ring in the first two columns, and noise in the others."""
    inputs = np.random.default_rng(seed).normal(size=(count, columns)).astype(np.float32)
    labels = (np.hypot(inputs[:, 0], inputs[:, 1]) > 1.2).astype(int)
    return Problem(inputs, labels, 2, np.ones(count), np.arange(count), 0)


def accuracy(architecture, seen):
    (solver, options), new = solver_of(architecture), problem(1000, 1, seen.inputs.shape[1])
    logits = solver.logits(options, solver.solve(options, seen), new.inputs)
    return np.mean(logits.argmax(axis=1) == new.labels)


@given(st.integers(0, 100))
def test_the_shortcut_equals_refitting_without_each_group(seed):
    random, base = np.random.default_rng(seed), problem(12, seed)
    weights, groups = random.uniform(0.2, 2, 12), random.integers(6, size=12)
    whole = Problem(base.inputs, base.labels, 2, weights, groups, 0)
    near = similarities("laplace", base.inputs.astype(float), base.inputs)
    trial, rest = list(trials(near, whole))[seed % 11], groups != groups[0]
    others = Problem(base.inputs[rest], base.labels[rest], 2, weights[rest], groups[rest], 0)
    dual = dual_solution(near[rest][:, rest], others, trial.penalty)
    np.testing.assert_allclose(trial.answers[~rest], (near[~rest][:, rest] + 1) @ dual, atol=1e-6)


@pytest.mark.parametrize(
    "architecture",
    [
        "ridge 0:2 3:6",
        "kernel gaussian plain 1:6",
        "kernel laplace forest 0:6",
        "kernel laplace learned 0:5",
    ],
)
def test_the_keras_member_gives_the_solvers_logits(architecture):
    (solver, options), seen = solver_of(architecture), problem(80)
    arrays, inputs = solver.solve(options, seen), np.vstack([seen.inputs, problem(20, 1).inputs])
    member = finished_member(Network(architecture, (6,), 2), arrays)
    np.testing.assert_allclose(member(inputs), solver.logits(options, arrays, inputs), atol=0.02)


@pytest.mark.parametrize("metric", ["forest", "learned"])
def test_a_fitted_metric_finds_the_columns_that_matter(metric):
    seen = problem(300, columns=12)
    assert (
        accuracy(f"kernel laplace {metric} 0:12", seen)
        > accuracy("kernel laplace plain 0:12", seen) + 0.05
    )


def test_landmarks_store_few_rows_and_lose_little(monkeypatch):
    exact = accuracy("kernel gaussian plain 0:3", problem(700))
    monkeypatch.setattr(kernel, "_EXACT_ROWS", 100)
    monkeypatch.setattr(kernel, "_LANDMARKS", 80)
    monkeypatch.setattr(kernel, "_CHUNK", 128)
    assert len(kernel.solve(["gaussian", "plain", "0:3"], problem(700))[2]) == 80
    assert accuracy("kernel gaussian plain 0:3", problem(700)) > exact - 0.02 > 0.9


def test_both_forms_of_ridge_regression_agree():
    seen = problem(30)
    dual = dual_solution(seen.inputs.astype(float) @ seen.inputs.T, seen, 0.5)
    weights, bias = ridge._primal_solution(seen, 0.5)
    np.testing.assert_allclose(
        np.vstack([weights, bias]), np.vstack([seen.inputs.T @ dual, dual.sum(0)]), atol=1e-4
    )


@pytest.mark.filterwarnings("ignore::UserWarning")  # The interpreter is moving.
def test_a_ridge_member_survives_eight_bits_whatever_the_size_of_its_features():
    sizes = np.logspace(-2, 2, 600, dtype=np.float32)
    features = problem(200, columns=600).inputs * sizes
    weights = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32) / sizes[:, None]
    inputs = keras.Input((600,))
    member = keras.Model(inputs, ridge.layers(["0:600"], [weights, np.zeros(4)], inputs))
    converter = tf.lite.TFLiteConverter.from_keras_model(member)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    runner = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    (found,) = runner(**dict.fromkeys(runner.get_input_details(), features)).values()
    exact = features @ weights
    assert 0 < np.std(found - exact) < 0.05 * exact.std()


def test_weights_follow_the_better_kind_and_no_fold_chooses_its_own():
    labels = np.arange(100) % 2
    scores = np.stack([0.1 + 0.8 * np.eye(2)[labels], np.full((100, 2), 0.5)])
    assert fit_weights(scores, labels)[0] > 0.95
    fold_of = np.arange(100) // 20
    before = cross_weighted(scores, labels, fold_of)
    after = cross_weighted(scores, np.where(fold_of == 0, 1 - labels, labels), fold_of)
    assert (before[:20] == after[:20]).all() and not np.allclose(before[20:], after[20:])
