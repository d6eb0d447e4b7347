"""Ridge regression on some stretches of the features, as in `ridge 0:768 1024:2048`."""

import dataclasses

import keras
import numpy as np
from scipy import linalg

from keras_ensembles.models.layers import loaded
from keras_ensembles.solvers.least_squares import Problem, best_trial, dual_solution

_TRIAL_ROWS = 1000


def solve(options: list[str], problem: Problem) -> list[np.ndarray]:
    """The kernel and the bias of a dense layer on the chosen features."""
    stretches = _stretches(options)
    features = _chosen(problem.inputs, stretches)
    centre, deviation = features.mean(axis=0), features.std(axis=0)
    # Each stretch counts alike, however wide. A feature that hardly varies is not blown up.
    widths = [part.stop - part.start for part in stretches]
    deviation += 0.01 * deviation.mean() + 1e-6
    scale = (1 / (deviation * np.sqrt(np.repeat(widths, widths) * len(widths)))).astype(np.float32)
    features -= centre
    features *= scale
    problem = dataclasses.replace(problem, inputs=features)

    sample = problem.sample(_TRIAL_ROWS)
    trial = best_trial(_products(sample.inputs), sample)
    if len(features) <= features.shape[1]:
        dual = dual_solution(_products(features), problem, trial.penalty)
        kernel, bias = features.T @ dual.astype(np.float32), dual.sum(axis=0)
    else:
        kernel, bias = _primal_solution(problem, trial.penalty)
    kernel, stretch = kernel * scale[:, None], trial.logit_scale(sample)
    return [np.asarray(stretch * array, np.float32) for array in (kernel, bias - centre @ kernel)]


def logits(options: list[str], arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    return np.asarray(_chosen(inputs, _stretches(options)) @ arrays[0] + arrays[1])


def layers(
    options: list[str], arrays: list[np.ndarray], inputs: keras.KerasTensor
) -> keras.KerasTensor:
    features = keras.layers.Concatenate()([inputs[:, part] for part in _stretches(options)])
    # Features differ in size by orders of magnitude. Evened out, they survive an 8-bit export.
    kernel, bias = arrays
    sizes = np.maximum(np.linalg.norm(kernel, axis=1), 1e-12)
    evened = keras.layers.Rescaling(sizes.tolist())(features)
    # This changes no value. It keeps the TFLite converter from folding the sizes back in.
    evened = keras.ops.maximum(evened, -1e30)
    return loaded(keras.layers.Dense(len(bias)), evened, kernel / sizes[:, None], bias)


def _stretches(options: list[str]) -> list[slice]:
    return [slice(*map(int, option.split(":"))) for option in options]


def _chosen(inputs: np.ndarray, stretches: list[slice]) -> np.ndarray:
    return np.hstack([inputs[:, part] for part in stretches])


def _products(features: np.ndarray) -> np.ndarray:
    return np.asarray(features @ features.T, np.float64)


def _primal_solution(problem: Problem, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """As the dual one, at a cost that grows linearly with the rows."""
    roots = np.sqrt(problem.weights, dtype=np.float32)[:, None]
    design = np.hstack([problem.inputs * roots, roots])
    products = _products(design.T)
    products[np.diag_indices_from(products)] += penalty
    right = design.T @ (roots * problem.targets).astype(np.float32)
    solution = linalg.cho_solve(linalg.cho_factor(products.T, overwrite_a=True), right)
    return solution[:-1], solution[-1]
