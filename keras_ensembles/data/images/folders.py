"""Lists a folder of class folders, with or without splits."""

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
    """The training files, then the test files if there are any."""
    folders = [entry for entry in image_files.visible_entries(root) if entry.is_dir()]
    roles = {folder: _role(folder.name, r"{}") for folder in folders}
    loose = {
        folder: _role(folder.name, r"(?:.*[\W_])?{}(?:[\W_\d].*|set|data)?") for folder in folders
    }
    if len(set(loose.values()) - {None}) > 1:
        roles = loose  # As in training_set and test_set.
    splits = {role: [f for f in folders if roles[f] == role] for role in _SPLITS}
    inner = {f: {e.name for e in image_files.visible_entries(f) if e.is_dir()} for f in folders}
    held_out = [f for f in folders if roles[f] and inner[f] & {other.name for other in folders}]
    if held_out and not splits["train"]:  # The training classes lie beside val/ or test/.
        train, last = _list_classes(root, held_out), min(held_out, key=lambda f: str(roles[f]))
        return [
            train + [x for f in held_out if f != last for x in _list_classes(f)],
            _list_classes(last),
        ]
    # Without folders inside it, `train` is a class: the vehicle.
    if not any(inner[folder] for folder in splits["train"]):
        if splits["train"] and len(folders) > 1 and all(roles.values()):
            raise InputError(
                f"The folders of {root} are splits, and hold no class folders. Sort each one's "
                "images into a folder per class, or pass a table with a column of paths and one "
                "of labels as --dataset."
            )
        return _by_inner_splits(root, _list_classes(root))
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


def _list_classes(root: Path, but: Collection[Path] = ()) -> Listing:
    listing = list(itertools.islice(_labelled_files(root, but), MAX_IMAGES + 1))
    if not listing:
        _log.warning("%s has no images in class folders.", root)
    return listing


def _labelled_files(root: Path, but: Collection[Path]) -> Iterator[Listed]:
    entries = image_files.visible_entries(root)
    if loose := sum(bool(image_files.IMAGE_SUFFIX.search(entry.name)) for entry in entries):
        _log.warning("%d images in %s are in no class folder, and are passed over.", loose, root)
    for folder in (entry for entry in entries if entry.is_dir() and entry not in but):
        path = None
        for path in image_files.find_images(folder):
            yield Listed(path, display_name(folder.name))
        if path is None:
            _log.warning("%s holds no images, and is passed over.", folder)


def _by_inner_splits(root: Path, listing: Listing) -> list[Listing]:
    """For class folders that all hold the same folders: splits, or perhaps the real classes."""
    parts = [item.path.relative_to(root).parts for item in listing]
    inner: dict[str, set[str]] = {}
    for outer, name, *_ in parts:
        inner.setdefault(outer, set()).add(name)
    first, *others = list(inner.values()) or [set()]
    if not others or len(first) < 2 or min(map(len, parts)) < 3 or any(x != first for x in others):
        return [listing]
    roles = {name: _role(name, r"{}") for name in first}
    if all(roles.values()) and "train" in roles.values():
        scored = min(filter(None, roles.values()))  # test, or else val.
        scored = "val" if scored == "train" else scored
        in_test = [roles[path[1]] == scored for path in parts]
        return [list(itertools.compress(listing, np.equal(in_test, own))) for own in (False, True)]
    if len(inner) <= len(_SPLITS) and not any(re.search(r"\d\d", name) for name in first):
        raise InputError(
            f"The folders {sorted(inner)} of {root} all hold {sorted(first)[:5]}, and either could "
            "be the classes. If the inner ones are, name the outer ones train and test. If the "
            "outer ones are, rename one of the inner folders."
        )
    return [listing]
