"""Counts the predictions that quantization changes."""

import numpy as np

from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.targets.outputs import Outputs
from keras_ensembles.targets.target import Target

_log = get_logger(__name__)

NOTHING_TO_QUANTIZE = (
    "--quantize speeds up pre-trained networks for images and texts, and this run has none. Leave "
    "it out, or export with --format=tflite."
)
_MAX_CHANGED_SHARE = 0.2
_MIN_MOVE = 0.1  # A number has changed if it moves by this many standard deviations.


def check_changes(target: Target, expected: Outputs, actual: Outputs, are_real: bool) -> None:
    """Logs how many predictions differ, and raises an InputError if many real ones do."""
    moves = target.predicted_labels(expected) - target.predicted_labels(actual)
    changed = int(np.sum(np.abs(moves).reshape(len(moves), -1).max(axis=1) > _MIN_MOVE))
    source = "real" if are_real else "made-up"
    description = f"{changed:,} of {len(moves):,} predictions on {source} inputs"
    if are_real and changed > _MAX_CHANGED_SHARE * len(moves):
        raise InputError(f"Quantizing changes {description}. Leave out --quantize.")
    _log.info("Quantizing changed %s.", description)
