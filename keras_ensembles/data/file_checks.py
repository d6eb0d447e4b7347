"""What reading the files of a data set involves for any kind: groups, and unreadable files."""

import dataclasses
import hashlib
import logging
import re
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from keras_ensembles.config import machine
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.images.decoded import NeedsUserError, UnreadableFileError
from keras_ensembles.data.images.image_files import display_name, relative_path
from keras_ensembles.data.images.listings import no_files_error
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MAX_LISTED_ERRORS = 50


def file_digest(path: Path) -> int:
    with path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:7])


def grouped_by_path(split: Split, name: str, pattern: str) -> Split:
    """Returns the split, with what `pattern` captures of each path as the example's group."""
    assert split.cells is not None
    root, groups = split.cells.attrs.get("folder", "."), []
    for path in split.read_all()[name]:
        relative = display_name(relative_path(path, root))
        if (match := re.search(pattern, relative)) is None:
            raise InputError(
                f"--group_pattern finds nothing in {relative}. It must match every path."
            )
        groups.append("/".join(part or "" for part in match.groups()) or match[0])
    return dataclasses.replace(split, groups=np.array(groups) if any(groups) else None)


def without_unreadable(dataset: Dataset, inputs: list[str], readable: Collection[Path]) -> Dataset:
    """Drops the examples with an unreadable file, and the labels that no example has any more."""
    splits = [
        split[np.flatnonzero(split.read_all()[inputs].map(readable.__contains__).all(axis=1))]
        for split in dataset.splits
    ]
    if not len(splits[0].labels):
        raise no_files_error(dataset.name, dataset.schema.column(inputs[0]).kind)
    label_texts = np.array(dataset.label_texts, object)
    names, labels = index_labels(*(label_texts[split.labels] for split in splits))
    train, *test = (
        dataclasses.replace(split, labels=indices)
        for split, indices in zip(splits, labels, strict=True)
        if len(indices)
    )
    return dataclasses.replace(
        dataset, label_texts=names, train=train, test=test[0] if test else None
    )


def read_each(
    paths: Sequence[Path], read: Callable[[Path], Result], settings: Settings
) -> dict[Path, Result]:
    """Returns what `read` gives for each file. One that fails is an error, unless it is skipped."""

    def attempt(path: Path) -> Result | UnreadableFileError:
        try:
            return read(path)
        except UnreadableFileError as error:
            return type(error)(str(error))  # The original's traceback would hold the content.

    with ThreadPoolExecutor(machine.core_count()) as pool:
        results = dict(zip(paths, pool.map(attempt, paths), strict=True))
    readable = {path: info for path, info in results.items() if not isinstance(info, Exception)}
    unreadable = [path for path in results if path not in readable]
    if not unreadable:
        return readable

    needing_user = [path for path in unreadable if isinstance(results[path], NeedsUserError)]
    if needing_user and not (settings.skip_unreadable and readable):
        example = f"{display_name(needing_user[0])}: {results[needing_user[0]]}"
        raise InputError(f"Cannot read {len(needing_user):,} of the files, such as {example}.")
    listed = "; ".join(
        f"{display_name(path)} ({results[path]})" for path in unreadable[:_MAX_LISTED_ERRORS]
    )
    if len(unreadable) > _MAX_LISTED_ERRORS:
        listed += f"; and {len(unreadable) - _MAX_LISTED_ERRORS:,} more"
    if not settings.skip_unreadable:
        raise InputError(f"Cannot read: {listed}. Replace them, or pass --skip_unreadable.")
    _log.warning("Going on without: %s.", listed)
    return readable
