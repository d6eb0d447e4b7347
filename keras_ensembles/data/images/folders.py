"""Lists a folder of class folders, with or without splits."""

import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from keras_ensembles.data.images import image_files
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.images.listings import MAX_IMAGES, Listed, Listing
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_SPLITS = {"train": "train(?:ing)?", "val": "val(?:id(?:ation)?)?", "test": "test(?:ing)?"}


def list_folder(root: Path) -> list[Listing]:
    """The training files, then the test files if there are any."""
    folders = [entry for entry in image_files.visible_entries(root) if entry.is_dir()]
    roles = {folder: _role(folder.name, r"{}") for folder in folders}
    loose = {
        folder: _role(folder.name, r"(?:.*[\W_])?{}(?:[\W_\d].*|set|data)?") for folder in folders
    }
    if len(set(loose.values()) - {None}) > 1:
        roles = loose  # As in training_set and test_set.
    splits = {role: [f for f in folders if roles[f] == role] for role in _SPLITS}
    # Without folders inside it, `train` is a class: the vehicle.
    if not any(
        e.is_dir() for folder in splits["train"] for e in image_files.visible_entries(folder)
    ):
        if splits["train"] and len(folders) > 1 and all(roles.values()):
            raise InputError(
                f"The folders of {root} are splits, and hold no class folders. Sort each one's "
                "images into a folder per class, or pass a table with a column of paths and one "
                "of labels as --dataset."
            )
        return [_list_classes(root)]
    for folder in (folder for folder in folders if not roles[folder]):
        _log.warning("%s is not train, val or test, and is passed over.", folder)
    train, val, test = (
        [item for folder in splits[role] for item in _list_classes(folder)] for role in _SPLITS
    )
    known = {item.label for item in train}
    for role, listing in (("val", val), ("test", test)):
        if listing and not known & {item.label for item in listing}:
            _log.warning("%s has none of the classes, and is passed over.", splits[role][0])
            listing.clear()
    if val and test:
        _log.warning(
            "%s is trained on too, since no step needs a validation set.", splits["val"][0]
        )
        train += val
    return [listing for listing in (train, test or val) if listing]


def _role(name: str, form: str) -> str | None:
    found = (role for role, word in _SPLITS.items() if re.fullmatch(form.format(word), name, re.I))
    return next(found, None)


def _list_classes(root: Path) -> Listing:
    listing = list(itertools.islice(_labelled_files(root), MAX_IMAGES + 1))
    _check_nesting(root, listing)
    if not listing:
        _log.warning("%s has no images in class folders.", root)
    return listing


def _labelled_files(root: Path) -> Iterator[Listed]:
    entries = image_files.visible_entries(root)
    if loose := sum(bool(image_files.IMAGE_SUFFIX.search(entry.name)) for entry in entries):
        _log.warning("%d images in %s are in no class folder, and are passed over.", loose, root)
    for folder in filter(Path.is_dir, entries):
        path = None
        for path in image_files.find_images(folder):
            yield Listed(path, display_name(folder.name))
        if path is None:
            _log.warning("%s holds no images, and is passed over.", folder)


def _check_nesting(root: Path, listing: Listing) -> None:
    """Splits under names that we do not know look like classes with the same folders inside."""
    inner: dict[str, set[str]] = {}
    for item in listing:
        inner.setdefault(item.label, set()).add(item.path.relative_to(root).parts[1])
    first, *others = list(inner.values()) or [set()]
    nested = all(len(item.path.relative_to(root).parts) > 2 for item in listing)
    if nested and others and len(first) > 1 and all(names == first for names in others):
        _log.warning(
            "The classes are %s. If they are the folders inside, %s, name the outer ones train "
            "and test.", sorted(inner)[:5], sorted(first)[:5],
        )  # fmt: skip
