"""Tells whether arrays are images or recordings, and makes a data set of the latter."""

from collections.abc import Sequence

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.dataset import Split
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.errors import InputError

_MIN_IMAGE_SIDE = 4


def array_kind(examples: Sequence[object] | np.ndarray, settings: Settings, schema: Schema) -> str:
    """Returns the kind of these examples.

    An example with two axes may be a grey image or a signal. It is taken for an image only if it
    is square or 8-bit.
    """
    if kind := schema.lone_file_kind or settings.input_kind:
        return kind
    for example in map(np.asarray, examples[:20] if not schema.columns else ()):
        is_8_bit = example.dtype in (np.uint8, bool) and min(example.shape) >= _MIN_IMAGE_SIDE
        if example.ndim == 2 and len(set(example.shape)) > 1 and not is_8_bit:
            raise InputError(
                f"Examples of the shape {list(example.shape)} could be grey images, or signals of "
                "[time, channel]. Pass --input_kind=image or --input_kind=signal."
            )
    return IMAGE


def recording_split(
    examples: Sequence[object] | np.ndarray, labels: np.ndarray, name: str
) -> Split:
    """Returns a split whose only input, `name`, holds the arrays."""
    return Split(labels, array_frame(map(np.asarray, examples), name).iloc.__getitem__)
