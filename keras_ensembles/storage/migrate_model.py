"""Removes training examples from what earlier releases stored, before it is exported."""

import dataclasses

import keras
import numpy as np

from keras_ensembles.data.examples import Examples
from keras_ensembles.engine.function import InMemory
from keras_ensembles.members.probes.distances import kernel_matrix
from keras_ensembles.members.probes.kernel import (
    fourier_features,
    fourier_layers,
    random_frequencies,
)
from keras_ensembles.members.probes.least_squares import linear_solution
from keras_ensembles.prediction.averaging import (
    JOINED_BLOCKS,
    averaging_model,
    member_weights,
    members_of,
)
from keras_ensembles.prediction.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.prediction.predictor import Predictor

_SYNTHETIC_POINTS = 8000
_TRAINING_POINT_WEIGHT = 10.0


def without_training_rows(predictor: Predictor) -> Predictor:
    """Returns a predictor that is safe to export. Most are already, and are returned as they are.

    Up to format version 2, a run predicted from its training examples. Its out-of-distribution
    detector is refitted on centroids, and each exact kernel member is replaced by random Fourier
    features that are fitted to that member's logits.
    """
    detector, model = predictor.detectors[0], predictor.model
    if detector.neighbours == 1:
        return predictor
    examples = detector.centroids @ detector.components * detector.scale + detector.mean
    detectors = [OutOfDistributionDetector.fit(examples.astype("f"), np.arange(len(examples)))]
    members = members_of(model)
    if any(map(_is_exact_kernel, members)):
        model = averaging_model(
            model.input,
            [[model.get_layer(JOINED_BLOCKS).output]] * len(members),
            [_approximate_kernel(x) if _is_exact_kernel(x) else x for x in members],
            predictor.target.head,
            list(member_weights(model)),
        )
    return dataclasses.replace(predictor, get_model=InMemory(model), detectors=detectors)


def _has_operation(member: keras.Model, name: str) -> bool:
    return any(type(operation).__name__ == name for operation in member.operations)


def _is_exact_kernel(member: keras.Model) -> bool:
    return _has_operation(member, "Exp")


def _approximate_kernel(member: keras.Model) -> keras.Model:
    *_, distances, output = (x for x in member.layers if isinstance(x, keras.layers.Dense))
    points, (dual, bias) = distances.get_weights()[0].T / -2, output.get_weights()
    kernel = "laplace" if _has_operation(member, "Sqrt") else "gaussian"

    # The fit is on the training rows, and on noisy mixtures of pairs of them.
    random = np.random.RandomState(0)
    firsts, seconds = points[random.randint(len(points), size=(2, _SYNTHETIC_POINTS))]
    takes_first = random.random(firsts.shape) < random.random((_SYNTHETIC_POINTS, 1))
    mixtures = np.where(takes_first, firsts, seconds)
    inputs = np.vstack(
        [points, mixtures + random.normal(0, 0.2, firsts.shape) * points.std(axis=0)]
    )
    examples = Examples.from_array(
        inputs.astype(np.float32),
        kernel_matrix(kernel, inputs, points) @ dual + bias,
        weights=np.append(np.full(len(points), _TRAINING_POINT_WEIGHT), np.ones(_SYNTHETIC_POINTS)),
    )
    frequencies = random_frequencies(kernel, points.shape[1], seed=0).astype(np.float32)
    phases = np.zeros(frequencies.shape[1], np.float32)
    amplitude = 1 / 32  # This gives about a thousand frequencies a total variance of 1.
    weights, bias = linear_solution(
        examples, 0.01, lambda rows: amplitude * fourier_features(rows, frequencies, phases)
    )
    arrays = [frequencies, phases, amplitude * weights, bias]
    return keras.Model(member.input, fourier_layers(arrays, distances.input))
