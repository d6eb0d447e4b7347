"""Builds sub-networks as Keras models, and measures how their errors correlate."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_ensembles.decomposition import linear_program
from keras_ensembles.engine.libraries import keras_defaults
from keras_ensembles.errors import InputError

_BATCH_SIZE = 512


@keras_defaults()
def decompose(
    model: keras.Model, inputs: np.ndarray, labels: np.ndarray, subnetworks: int = 10, seed: int = 0
) -> list[keras.Model]:
    """Splits a network that fits its training data into sub-networks that each fit it too.

    Args:
        model: A functional model whose last layer is a dense layer of logits, one per class.
        inputs: The training examples, as the model takes them.
        labels: Their class indices.
        subnetworks: The number of sub-networks, at least 2.
        seed: The seed that chooses which half of the last hidden units each may use.

    Returns:
        Models that share `model`'s hidden layers, and whose logits sum to its logits.

    Raises:
        InputError: If an argument is invalid, the model misclassifies a training example, or the
            linear program is too large or has no solution.

    Example:
        ```python
        model = keras_ensembles.build_member("mlp-2-100", x_train.shape[1:], classes=2)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(x_train, y_train, epochs=200)
        subnetworks = keras_ensembles.decompose(model, x_train, y_train, subnetworks=5)
        logits = subnetworks[0].predict(x_test)
        ```
    """
    last = model.layers[-1]
    labels = np.asarray(labels)
    linear = isinstance(last, keras.layers.Dense) and last.activation is keras.activations.linear
    if not linear or last.units < 2 or len(last.output.shape) != 2:
        raise InputError("A model to decompose ends in a dense layer with a logit per class.")
    if subnetworks < 2:
        raise InputError(f"--subnetworks is at least 2. Received: {subnetworks}.")
    if labels.shape != (len(inputs),) or not np.isin(labels, range(last.units)).all():
        raise InputError(f"Each input needs a label from 0 to {last.units - 1}.")
    labels = labels.astype(int)
    model_input = model.inputs[0]
    hidden = apply(keras.Model(model_input, last.input), inputs).astype(np.float64)
    bias = last.bias.numpy() if last.use_bias else np.zeros(last.units)
    weights = np.vstack([last.kernel.numpy(), bias]).astype(np.float64)
    features = np.column_stack([hidden, np.ones(len(hidden))])

    models = []
    for part in linear_program.solve(features, weights, labels, subnetworks, seed):
        head = keras.layers.Dense(last.units)
        models.append(keras.Model(model_input, head(last.input)))
        head.set_weights([part[:-1], part[-1]])
    built_weights = np.stack(
        [np.vstack(subnetwork.layers[-1].get_weights()) for subnetwork in models]
    )
    if problems := linear_program.violations(
        built_weights, weights, logits_of(models, inputs), labels
    ):
        raise linear_program.NoSolutionError(
            f"The solver's solution fails the check: {'; '.join(problems)}. Try another --seed."
        )
    return models


def logits_of(subnetworks: Sequence[keras.Model], inputs: np.ndarray) -> np.ndarray:
    """Returns the logits as `[sub-network, example, class]`, computing the shared layers once."""
    outputs = keras.ops.stack([subnetwork.outputs[0] for subnetwork in subnetworks], axis=1)
    return apply(keras.Model(subnetworks[0].inputs[0], outputs), inputs).swapaxes(0, 1)


def apply(model: keras.Model, inputs: Any) -> np.ndarray:
    """Runs the model on the inputs in batches, in inference mode."""
    starts = range(0, len(inputs), _BATCH_SIZE)
    batches = (np.asarray(inputs[start : start + _BATCH_SIZE], np.float32) for start in starts)
    return np.concatenate([model(batch, training=False) for batch in batches])


def error_statistics(logits: np.ndarray, labels: np.ndarray) -> dict[str, object]:
    """Returns the accuracies, and Pearson's correlation between the sub-networks' 0/1 errors.

    A correlation is None where it is undefined, as for a sub-network without errors.
    """
    errors = logits.argmax(axis=-1) != labels
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(errors)
    pairs = correlations[np.triu_indices(len(errors), 1)]
    pairs = pairs[np.isfinite(pairs)]
    return {
        "network_accuracy": float(np.mean(logits.sum(axis=0).argmax(axis=-1) == labels)),
        "subnetwork_accuracies": (1 - errors.mean(axis=1)).tolist(),
        "mean_error_correlation": float(pairs.mean()) if len(pairs) else None,
        "error_correlations": [
            [None if np.isnan(x) else x for x in row] for row in correlations.tolist()
        ],
    }
