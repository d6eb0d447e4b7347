"""A list of labelled files, as a table with one column."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_ensembles.data.array_columns import array_frame
from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.file_types import with_file_input
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.unsupported import unsupported_files
from keras_ensembles.errors import InputError

MAX_IMAGES = 200_000
_SAMPLED_FILES = 1000


class Listed(NamedTuple):
    path: Path
    label: str


Listing = list[Listed]


def listing_dataset(root: Path, listings: list[Listing], kind: str, schema: Schema) -> Dataset:
    """Returns a data set of paths. `listings` holds the training files, then any test files."""
    if not listings or not listings[0]:
        files = (path.name for path in root.rglob("[!.]*.*"))
        if advice := unsupported_files(itertools.islice(files, _SAMPLED_FILES)):
            raise InputError(f"{root} has no images. {advice}")
        raise no_files_error(root, kind)
    schema = with_file_input(schema, kind)
    names, labels = index_labels(*([item.label for item in listing] for listing in listings))

    def split(listing: Listing, indices: np.ndarray) -> Split:
        paths = array_frame((item.path for item in listing), schema.names()[0])
        paths.attrs["folder"] = root
        return Split(indices, paths.iloc.__getitem__, cells=paths)

    train, *test = (split(*pair) for pair in zip(listings, labels, strict=True) if pair[0])
    return Dataset(root.resolve().stem, names, train, test[0] if test else None, schema)


def no_files_error(source: Path | str, kind: str) -> InputError:
    return InputError(
        f"{source} has no labelled {kind}s. Put each class's {kind}s in a folder named after it. "
        f"To find defects from good {kind}s alone, pass --target=anomaly."
    )
