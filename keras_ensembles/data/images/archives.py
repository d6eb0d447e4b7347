"""A zip of a folder of images, unpacked for as long as its data set lives."""

import dataclasses
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.images.image_files import display_name, visible_entries
from keras_ensembles.data.images.label_files import LABEL_FILES
from keras_ensembles.data.images.listings import MAX_IMAGES
from keras_ensembles.data.schema import Shape
from keras_ensembles.errors import InputError

MAX_UNPACKED_BYTES = 20 * 2**30


def load_zip(path: Path, load_folder: Callable[[Path], Dataset]) -> Dataset:
    """Unpacks the archive to a temporary folder, and opens that with `load_folder`."""
    folder = tempfile.TemporaryDirectory()
    try:
        with zipfile.ZipFile(path) as archive:
            sizes = [entry.file_size for entry in archive.infolist()]
            if sum(sizes) > MAX_UNPACKED_BYTES or len(sizes) > 3 * MAX_IMAGES:
                raise InputError(
                    f"{path} holds over {MAX_UNPACKED_BYTES >> 30} GB or {MAX_IMAGES:,} images, "
                    "the limits. Use a part of it."
                )
            archive.extractall(root := Path(folder.name, path.name))
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path} ({error}). Pass the unpacked folder.") from error
    while len(subfolders := [entry for entry in visible_entries(root) if entry.is_dir()]) == 1:
        if any((root / name).exists() for name in LABEL_FILES):
            break
        root = subfolders[0]

    def inside_archive(split: Split) -> Split:
        """Names the examples by their paths in the archive."""
        unpacked, shown = display_name(folder.name), display_name(path.parent)
        names = [name.replace(unpacked, shown, 1) for name in split.names or ()]

        def read(rows: np.ndarray, *shape: Shape, keeps_alive: object = folder) -> pd.DataFrame:
            # The default argument keeps the temporary folder from being deleted.
            return (split.with_image_shape(*shape) if shape else split).read(rows)

        return dataclasses.replace(split, names=names, read=read, read_at_shape=read)

    return dataclasses.replace(load_folder(root).map_splits(inside_archive), name=path.stem)
