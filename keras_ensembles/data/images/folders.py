"""Lists the files in a folder of class folders, with or without train and test splits."""

import itertools
import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from keras_ensembles.data.file_types import FILE_TYPES, files_below
from keras_ensembles.data.images import image_files
from keras_ensembles.data.images.image_files import display_name
from keras_ensembles.data.images.listings import MAX_IMAGES, Listed, Listing
from keras_ensembles.data.images.masks import without_masks
from keras_ensembles.data.images.split_names import (
    AFFIXED,
    SPLITS,
    in_test_split,
    split_of,
    splits_of,
    splits_of_paths,
)
from keras_ensembles.data.schema import IMAGE
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)


def list_folder(root: Path, kind: str) -> list[Listing]:
    """Returns the listing of the training files, followed by that of the test files, if any."""
    folders = [entry for entry in image_files.visible_entries(root) if entry.is_dir()]
    known_roles = splits_of(folder.name for folder in folders)
    roles = {folder: known_roles[folder.name] for folder in folders}
    subfolders = {folder: _subfolder_names(folder) for folder in folders}
    # A folder that holds the same classes as another, or as the root, is a split under any name.
    for folder in folders:
        others = [subfolders[other] for other in folders if other != folder]
        if subfolders[folder] & set(known_roles).union(*others) and not roles[folder]:
            roles[folder] = split_of(folder.name, AFFIXED)
    if "test" in roles.values() and "train" not in roles.values():
        tested = set().union(*(subfolders[x] for x in folders if roles[x] == "test"))
        roles |= {
            x: "train"
            for x in folders
            if roles[x] != "test" and subfolders[x] & tested and not set(known_roles) & tested
        }
    splits = {role: [folder for folder in folders if roles[folder] == role] for role in SPLITS}
    held_out = [x for x in folders if roles[x] and subfolders[x] & set(known_roles)]
    if held_out and not splits["train"]:  # The training classes lie beside val/ or test/.
        train, test = _list_classes(root, kind, held_out), list[Listed]()
        test_role = min(str(roles[folder]) for folder in held_out)  # "test" precedes "val".
        for folder in held_out:
            (test if roles[folder] == test_role else train).extend(_list_classes(folder, kind))
        return [train, test]
    # A folder named `train` without subfolders is a class, namely the vehicle.
    if not any(subfolders[folder] for folder in splits["train"]):
        if splits["train"] and len(folders) > 1 and all(roles.values()):
            raise InputError(
                f"The folders of {root} are splits, and hold no class folders. Sort each one's "
                f"{kind}s into a folder per class, give each a metadata.csv with the columns "
                "file_name and label, or pass such a table as --dataset."
            )
        return _by_inner_splits(root, _list_classes(root, kind))
    for folder in (folder for folder in folders if not roles[folder]):
        _log.warning("%s is not train, val or test, and is skipped.", folder)
    train, val, test = (
        [item for folder in splits[role] for item in _list_classes(folder, kind)] for role in SPLITS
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


def list_good_examples(root: Path, kind: str) -> list[Listing]:
    """Lists a folder for anomaly detection, which may hold its files without a class folder."""
    listing = list(itertools.islice(files_below(root, kind), MAX_IMAGES + 1))
    if any(path.parent != root for path in listing):
        return list_folder(root, kind)
    return [[Listed(path, display_name(root.resolve().name)) for path in listing]]


def _subfolder_names(folder: Path) -> set[str]:
    return {entry.name for entry in image_files.visible_entries(folder) if entry.is_dir()}


def _list_classes(root: Path, kind: str, exclude: Collection[Path] = ()) -> Listing:
    listing = list(itertools.islice(_labelled_files(root, kind, exclude), MAX_IMAGES + 1))
    if not listing:
        _log.warning("%s has no %ss in class folders.", root, kind)
    return without_masks(listing) if kind == IMAGE else listing


def _labelled_files(root: Path, kind: str, exclude: Collection[Path]) -> Iterator[Listed]:
    entries = image_files.visible_entries(root)
    if strays := sum(bool(FILE_TYPES[kind].suffix.search(entry.name)) for entry in entries):
        _log.warning("%d %ss in %s are in no class folder, and are skipped.", strays, kind, root)
    for folder in (entry for entry in entries if entry.is_dir() and entry not in exclude):
        path = None
        for path in files_below(folder, kind):
            yield Listed(path, display_name(folder.name))
        if path is None:
            _log.warning("%s holds no %ss, and is skipped.", folder, kind)


def _by_inner_splits(root: Path, listing: Listing) -> list[Listing]:
    """Divides the listing by any splits inside the class folders.

    Other subfolders that all classes share could be the real classes, and raise `InputError`.
    """
    parts = [item.path.relative_to(root).parts for item in listing]
    roles = splits_of_paths(["/".join(path[1:]) for path in parts])
    if (is_test := in_test_split(roles, [item.label for item in listing])).any():
        return [list(itertools.compress(listing, rows)) for rows in (~is_test, is_test)]
    subfolders: dict[str, set[str]] = {}
    for outer, name, *_ in parts:
        subfolders.setdefault(outer, set()).add(name)
    first, *others = list(subfolders.values()) or [set()]
    if not others or len(first) < 2 or min(map(len, parts)) < 3 or any(x != first for x in others):
        return [listing]
    if len(subfolders) <= len(SPLITS) and not any(re.search(r"\d\d", name) for name in first):
        raise InputError(
            f"The folders {sorted(subfolders)} of {root} all hold {sorted(first)[:5]}, and "
            "either could be the classes. If the inner ones are, name the outer ones train and "
            "test. If the outer ones are, rename one of the inner folders."
        )
    return [listing]
