"""A list of labelled image files, as a table with one image column."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.images.image_columns import image_frame, with_image_input
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.unsupported import unsupported_files
from keras_ensembles.errors import InputError

MAX_IMAGES = 200_000
_SAMPLED_FILES = 1000


class Listed(NamedTuple):
    path: Path
    label: str


Listing = list[Listed]


def listing_dataset(root: Path, listings: list[Listing], schema: Schema) -> Dataset:
    """Returns a data set of paths. `listings` holds the training files, then any test files."""
    if not listings or not listings[0]:
        files = (path.name for path in root.rglob("[!.]*.*"))
        if advice := unsupported_files(itertools.islice(files, _SAMPLED_FILES)):
            raise InputError(f"{root} has no images. {advice}")
        raise no_images_error(root)
    schema = with_image_input(schema)
    names, labels = index_labels(*([item.label for item in listing] for listing in listings))

    def split(listing: Listing, indices: np.ndarray) -> Split:
        paths = image_frame((item.path for item in listing), schema.names()[0])
        paths.attrs["folder"] = root
        return Split(indices, paths.iloc.__getitem__, cells=paths)

    train, *test = (split(*pair) for pair in zip(listings, labels, strict=True) if pair[0])
    return Dataset(root.resolve().stem, names, train, test[0] if test else None, schema)


def no_images_error(source: Path | str) -> InputError:
    return InputError(
        f"{source} has no labelled images. Put each class's images in a folder named after it. To "
        "find defects from good images alone, pass --target=anomaly."
    )
