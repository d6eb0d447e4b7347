"""Lists the images in a folder of class folders, with or without train and test splits."""

import itertools
import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from keras_ensembles.data.images import image_files
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.images.listings import MAX_IMAGES, Listed, Listing
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

_SPLITS = {"train": "train(?:ing)?", "val": "val(?:id(?:ation)?)?", "test": "test(?:ing)?"}


def list_folder(root: Path) -> list[Listing]:
    """Returns the listing of the training files, followed by that of the test files, if any."""
    folders = [entry for entry in image_files.visible_entries(root) if entry.is_dir()]
    roles = {folder: split_of(folder.name) for folder in folders}
    loose_roles = {
        folder: split_of(folder.name, r"(?:.*[\W_])?{}(?:[\W_\d].*|set|data)?")
        for folder in folders
    }
    if len(set(loose_roles.values()) - {None}) > 1:
        roles = loose_roles  # The names have affixes, as in training_set and test_set.
    splits = {role: [folder for folder in folders if roles[folder] == role] for role in _SPLITS}
    subfolders = {folder: _subfolder_names(folder) for folder in folders}
    names = {folder.name for folder in folders}
    held_out = [folder for folder in folders if roles[folder] and subfolders[folder] & names]
    if held_out and not splits["train"]:  # The training classes lie beside val/ or test/.
        train = _list_classes(root, held_out)
        test_folder = min(held_out, key=lambda folder: str(roles[folder]))  # "test" precedes "val".
        for folder in held_out:
            if folder != test_folder:
                train += _list_classes(folder)
        return [train, _list_classes(test_folder)]
    # A folder named `train` without subfolders is a class, namely the vehicle.
    if not any(subfolders[folder] for folder in splits["train"]):
        if splits["train"] and len(folders) > 1 and all(roles.values()):
            raise InputError(
                f"The folders of {root} are splits, and hold no class folders. Sort each one's "
                "images into a folder per class, give each a metadata.csv with the columns "
                "file_name and label, or pass such a table as --dataset."
            )
        return _by_inner_splits(root, _list_classes(root))
    for folder in (folder for folder in folders if not roles[folder]):
        _log.warning("%s is not train, val or test, and is skipped.", folder)
    train, val, test = (
        [item for folder in splits[role] for item in _list_classes(folder)] for role in _SPLITS
    )
    known = {item.label for item in train}
    for role, listing in (("val", val), ("test", test)):
        if listing and not known & {item.label for item in listing}:
            _log.warning("%s has none of the classes, and is skipped.", splits[role][0])
            listing.clear()
    if val and test:
        _log.warning(
            "%s is trained on too, since no step needs a validation set.", splits["val"][0]
        )
        train += val
    return [listing for listing in (train, test or val) if listing]


def list_good_images(root: Path) -> list[Listing]:
    """Lists a folder for anomaly detection, which may hold its images without a class folder."""
    listing = list(itertools.islice(image_files.find_images(root), MAX_IMAGES + 1))
    if any(path.parent != root for path in listing):
        return list_folder(root)
    return [[Listed(path, display_name(root.resolve().name)) for path in listing]]


def _subfolder_names(folder: Path) -> set[str]:
    return {entry.name for entry in image_files.visible_entries(folder) if entry.is_dir()}


def split_of(name: str, template: str = "{}") -> str | None:
    """Returns the split that a folder name stands for. The template has `{}` for its word."""
    for role, word in _SPLITS.items():
        if re.fullmatch(template.format(word), name, re.I):
            return role
    return None


def _list_classes(root: Path, exclude: Collection[Path] = ()) -> Listing:
    listing = list(itertools.islice(_labelled_files(root, exclude), MAX_IMAGES + 1))
    if not listing:
        _log.warning("%s has no images in class folders.", root)
    return listing


def _labelled_files(root: Path, exclude: Collection[Path]) -> Iterator[Listed]:
    entries = image_files.visible_entries(root)
    if stray_images := sum(bool(image_files.IMAGE_SUFFIX.search(entry.name)) for entry in entries):
        _log.warning("%d images in %s are in no class folder, and are skipped.", stray_images, root)
    for folder in (entry for entry in entries if entry.is_dir() and entry not in exclude):
        path = None
        for path in image_files.find_images(folder):
            yield Listed(path, display_name(folder.name))
        if path is None:
            _log.warning("%s holds no images, and is skipped.", folder)


def _by_inner_splits(root: Path, listing: Listing) -> list[Listing]:
    """Handles class folders that all have the same subfolders.

    Subfolders named like splits divide the listing. Other names could be the real classes, so they
    raise `InputError` where that is plausible.
    """
    parts = [item.path.relative_to(root).parts for item in listing]
    subfolders: dict[str, set[str]] = {}
    for outer, name, *_ in parts:
        subfolders.setdefault(outer, set()).add(name)
    first, *others = list(subfolders.values()) or [set()]
    if not others or len(first) < 2 or min(map(len, parts)) < 3 or any(x != first for x in others):
        return [listing]
    roles = {name: split_of(name) for name in first}
    if all(roles.values()) and "train" in roles.values():
        test_role = min(filter(None, roles.values()))  # This is "test" if there is one.
        test_role = "val" if test_role == "train" else test_role
        in_test = [roles[path[1]] == test_role for path in parts]
        return [
            list(itertools.compress(listing, np.equal(in_test, is_test)))
            for is_test in (False, True)
        ]
    if len(subfolders) <= len(_SPLITS) and not any(re.search(r"\d\d", name) for name in first):
        raise InputError(
            f"The folders {sorted(subfolders)} of {root} all hold {sorted(first)[:5]}, and "
            "either could be the classes. If the inner ones are, name the outer ones train and "
            "test. If the outer ones are, rename one of the inner folders."
        )
    return [listing]
