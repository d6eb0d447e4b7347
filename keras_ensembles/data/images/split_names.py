"""Tells from names such as `train`, `dev` and `test_set` which examples are a test split."""

import itertools
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import numpy as np

_log = logging.getLogger(__name__)

SPLITS = {
    "train": "train(?:ing)?(?:[\\W_]?val)?",
    "val": "val(?:id(?:ation|ate)?)?|dev(?:el(?:opment)?)?",
    "test": "test(?:ing|s)?|eval(?:uation)?|h[oe]ld[\\W_]?out",
}
# The first template adds only words that say nothing, as in `test_set`. The second adds anything.
_FILLER = r"(?:sets?|data(?:set)?|split|images?|imgs?|photos|files)"
_PLAIN = rf"(?:{_FILLER}[\W_]*)?(?:{{}})(?:[\W_]*(?:{_FILLER}|\d))?"
AFFIXED = rf"(?:.*[\W_\d])?(?:{{}})(?:[\W_\d].*|{_FILLER})?"


def split_of(name: str, template: str = _PLAIN) -> str | None:
    """Returns the split that a name stands for. The template has `{}` for the split's word."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    matches = (x for x, word in SPLITS.items() if re.fullmatch(template.format(word), spaced, re.I))
    return next(matches, None)


def splits_of(names: Iterable[str]) -> dict[str, str | None]:
    """Returns the split of each name. `seg_test` is one only beside another split's name."""
    affixed = {name: split_of(name, AFFIXED) for name in names}
    if len(set(affixed.values()) - {None}) > 1:
        return affixed
    return {name: split_of(name) for name in affixed}


def splits_of_paths(paths: Sequence[str]) -> list[str | None]:
    """Returns the split that each path's folders name or, if every file's name has one, that."""
    parts = [PurePosixPath(path.replace("\\", "/")).parts or ("",) for path in paths]
    levels = zip(*(path[:-1] for path in parts), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    known = splits_of({name for path in parts for name in path[shared:-1]})
    roles = [next(filter(None, map(known.get, path[shared:-1])), None) for path in parts]
    if not any(roles) and all(split_of(path[-1], AFFIXED) for path in parts):
        return [split_of(path[-1], AFFIXED) for path in parts]
    return roles


def in_test_split(roles: Sequence[str | None], labels: Sequence[str]) -> np.ndarray:
    """Returns which examples are in the test split or, without one, in the validation split."""
    is_test = np.array(roles, object) == ("test" if "test" in roles else "val")
    held_out, trained = (set(np.array(labels, object)[rows]) for rows in (is_test, ~is_test))
    # A folder such as `test` beside `control`, or `valid` beside `invalid`, is a class.
    is_class = len(held_out) == 1 and not held_out & trained and "train" not in roles
    if is_class or is_test.all() or not {"train", "test"} & set(roles):
        return np.zeros(len(roles), bool)
    if {"val", "test"} <= set(roles):
        _log.warning("The validation split is trained on too, since no step needs one.")
    return np.asarray(is_test)
