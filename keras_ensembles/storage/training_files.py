"""Records the image files that a run was trained on, and names those that have changed since."""

import os
from collections.abc import Mapping

import numpy as np

from keras_ensembles.data.dataset import Split

_NAMES, _DIGESTS = "training_file_names", "training_file_digests"
_MAX_NAMED = 5


def file_record(split: Split) -> dict[str, np.ndarray]:
    """Returns each example's file name and a hash of its content, or nothing without files.

    The names start below the folder that they share, so that the data set may be moved.
    """
    if split.file_info is None or not split.names:
        return {}
    names = [name.replace(os.sep, "/") for name in split.names]
    start = os.path.commonprefix(names).rfind("/") + 1  # noqa: RUF071
    return {
        _NAMES: np.array([name[start:] for name in names], str),
        _DIGESTS: split.file_info.index.to_numpy(np.uint64),
    }


def file_changes(stored: Mapping[str, np.ndarray], split: Split) -> tuple[str, bool]:
    """Compares the files of a training split with a run's record.

    Returns:
        A phrase that names the changed files, which is empty if none has changed or there is no
        record. And whether the examples still have the same content and order.
    """
    if _NAMES not in stored or not (record := file_record(split)):
        return "", True
    before, now = (
        dict(zip(x[_NAMES].tolist(), x[_DIGESTS].tolist(), strict=True)) for x in (stored, record)
    )
    gone = [name for name in before if name not in now]
    new_names: dict[int, list[str]] = {}
    for name in (name for name in now if name not in before):
        new_names.setdefault(now[name], []).append(name)
    changes = [f"{name} was replaced" for name, x in before.items() if now.get(name, x) != x]
    for name in gone:
        same = new_names.get(before[name])
        changes.append(f"{name} is now {same.pop(0)}" if same else f"{name} is gone")
    changes += [f"{name} is new" for names in new_names.values() for name in names]
    if len(changes) > _MAX_NAMED:
        changes[_MAX_NAMED:] = [f"and {len(changes) - _MAX_NAMED:,} more"]
    is_same = np.array_equal(stored[_DIGESTS], record[_DIGESTS])
    return ", ".join(changes) or ("" if is_same else "its rows were reordered or repeated"), is_same
