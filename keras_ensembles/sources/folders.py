"""Labelled image files: class folders, or a table of paths and labels."""

import itertools
import logging
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from keras_ensembles.config import machine
from keras_ensembles.errors import InputError
from keras_ensembles.sources import image_files
from keras_ensembles.sources.arrays import encode_labels
from keras_ensembles.sources.image_files import UnreadableImageError, display_name
from keras_ensembles.sources.labelled import Dataset, Split
from keras_ensembles.sources.resizing import DEFAULT_SIDE, Shape, conform

_log = logging.getLogger(__name__)

MAX_IMAGES = 200_000
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
Listing = list[tuple[Path, str]]  # Each file with its label.


def list_folder(root: Path) -> list[Listing]:
    """The training files, then the test files if there are any."""
    folders = [entry for entry in image_files.visible_entries(root) if entry.is_dir()]
    splits = {_SPLIT_NAMES.get(folder.name.lower()): folder for folder in folders}
    # Without folders inside it, `train` is a class: the vehicle.
    if "train" not in splits or not any(
        map(Path.is_dir, image_files.visible_entries(splits["train"]))
    ):
        return [_list_classes(root)]
    for folder in folders:
        if folder.name.lower() not in _SPLIT_NAMES:
            _log.warning("%s is not train, val or test, and is passed over.", folder)
    train, val, test = (
        _list_classes(splits[name]) if name in splits else [] for name in ("train", "val", "test")
    )
    if val and test:
        _log.warning("%s is trained on too, since no step needs a validation set.", splits["val"])
        train += val
    return [listing for listing in (train, test or val) if listing]


def _list_classes(root: Path) -> Listing:
    listing = list(itertools.islice(_labelled_files(root), MAX_IMAGES + 1))
    if not listing:
        _log.warning("%s has no images in class folders.", root)
    return listing


def _labelled_files(root: Path) -> Iterator[tuple[Path, str]]:
    entries = image_files.visible_entries(root)
    if loose := sum(bool(image_files.IMAGE_SUFFIX.search(entry.name)) for entry in entries):
        _log.warning("%d images in %s are in no class folder, and are passed over.", loose, root)
    for folder in filter(Path.is_dir, entries):
        path = None
        for path in image_files.find_images(folder):
            yield path, display_name(folder.name)
        if path is None:
            _log.warning("%s holds no images, and is passed over.", folder)


def load_files(
    source: Path, listings: list[Listing], shape: Shape | None, skip_unreadable: bool
) -> Dataset:
    """Checks every file, and keeps no pixels until a split is read."""
    paths = [path for listing in listings for path, _ in listing]
    if len(paths) > MAX_IMAGES:
        raise InputError(f"{source} has over {MAX_IMAGES:,} images, the limit. Use a part of it.")
    sizes = _readable_sizes(paths, skip_unreadable)
    listings = [[item for item in listing if item[0] in sizes] for listing in listings]
    if not listings or not listings[0]:
        raise InputError(
            f"{source} has no labelled images. Put each class's images in a folder named after it."
        )
    if shape is None:
        typical = statistics.median(max(sizes[path]) for path, _ in listings[0])
        side = min(max(round(typical), 4), DEFAULT_SIDE)
        shape = (side, side, 3)
    names, labels = encode_labels(*([label for _, label in listing] for listing in listings))
    train, *test = (
        _split([path for path, _ in listing], indices, shape)
        for listing, indices in zip(listings, labels, strict=True)
        if listing
    )
    return Dataset(source.resolve().stem, names, train, test[0] if test else None)


def _readable_sizes(paths: list[Path], skip_unreadable: bool) -> dict[Path, tuple[int, int]]:
    def check(path: Path) -> tuple[int, int] | str:
        try:
            return image_files.checked_size(path)
        except UnreadableImageError as error:
            return f"{display_name(path)} ({error})"

    with ThreadPoolExecutor(machine.core_count()) as pool:
        results = dict(zip(paths, pool.map(check, paths), strict=True))
    if bad := "; ".join(result for result in results.values() if isinstance(result, str)):
        if not skip_unreadable:
            raise InputError(f"Cannot read: {bad}. Replace them, or pass --skip_unreadable.")
        _log.warning("Going on without: %s.", bad)
    return {path: size for path, size in results.items() if not isinstance(size, str)}


def _split(paths: list[Path], labels: np.ndarray, shape: Shape) -> Split:
    def read(rows: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(machine.core_count()) as pool:
            images = pool.map(lambda row: conform(image_files.read_image(paths[row]), shape), rows)
            return np.stack(list(images))

    return Split(labels, read, [display_name(path) for path in paths])
