"""Images as a column of a data frame, in which each cell is a uint8 array."""

import numpy as np
import pandas as pd

from keras_ensembles.data.file_types import lone_column
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.schema import IMAGE, Schema, Shape

IMAGES = lone_column(IMAGE)
_RESIZE_BATCH_SIZE = 16


def stack_images(cells: pd.Series | np.ndarray, shape: Shape | None = None) -> np.ndarray:
    """Returns a column of equally sized images as one array, resized to `shape` if it is given."""
    images = list(cells)
    if shape is None:
        return np.stack(images)
    resized = np.empty((len(images), *shape), np.uint8)
    for start in range(0, len(images), _RESIZE_BATCH_SIZE):
        batch = slice(start, start + _RESIZE_BATCH_SIZE)
        resized[batch] = resize_images(np.stack(images[batch]), shape)
    return resized


def takes_only_an_image(schema: Schema) -> bool:
    """Returns whether an image by itself is a whole example, so that no table is needed."""
    return schema.lone_file_kind == IMAGE
