"""Images as a column of a data frame, in which each cell is a uint8 array."""

import dataclasses
from collections.abc import Iterable

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import listed
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.schema import IMAGE, Column, Schema, Shape
from keras_ensembles.errors import InputError

# The only input of a folder or an array of images, which have no column name of their own.
IMAGES = Column("images", IMAGE, has_blanks=False)
_RESIZE_BATCH_SIZE = 16


def image_cells(images: Iterable[object]) -> np.ndarray:
    """Returns an object array with one image in each element. No pixels are copied."""
    return np.fromiter(images, object)


def image_frame(images: Iterable[object], name: str = IMAGES.name) -> pd.DataFrame:
    """Returns a data frame whose only column holds the images."""
    return pd.DataFrame({name: image_cells(images)})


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


def with_image_input(schema: Schema) -> Schema:
    """Returns the schema for a source that holds nothing but images.

    Raises:
        InputError: If the schema is a run's, and that run needs other inputs.
    """
    if not schema.columns:
        return dataclasses.replace(schema, columns=(IMAGES,))
    if not takes_only_an_image(schema):
        raise InputError(
            f"This run needs a table with the columns {listed(schema.names())}, and was given "
            "only images. Pass a CSV file, a workbook or a data frame with those columns."
        )
    return schema


def takes_only_an_image(schema: Schema) -> bool:
    """Returns whether an image by itself is a whole example, so that no table is needed."""
    return [column.kind for column in schema.columns] == [IMAGE]
