"""The labels and the classes as one value, and the edits that the page can make to it."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Self

from keras_ensembles.data.tables.categories import SIGNS, category_text
from keras_ensembles.errors import InputError
from keras_ensembles.spreadsheets import safe_cell
from keras_ensembles.web.labelling.identities import Key, digest
from keras_ensembles.web.labelling.label_file import ConflictError, Label

_SHORTCUTS = "1234567890"
_MAX_NAME_LENGTH = 100


@dataclasses.dataclass(frozen=True)
class Annotations:
    """All that the user has decided. Each edit returns a new value.

    Attributes:
        labels: The label of each labelled input.
        classes: The shortcut key of each class, or "" once all ten are taken. A class keeps its
            shortcut when another one is removed.
        multi_label: Whether an input may have any number of classes.
        confirmed: The `confirmation` of each label that the user has checked and kept.
        skipped: The IDs of the inputs that are not offered again until the next start.
    """

    labels: Mapping[Key, Label] = dataclasses.field(default_factory=dict)
    classes: Mapping[str, str] = dataclasses.field(default_factory=dict)
    multi_label: bool = False
    confirmed: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()

    def with_classes(self, names: Iterable[str]) -> Self:
        """Adds those of the names that are new, each with the first free shortcut."""
        classes = dict(self.classes)
        for name in names:
            if name not in classes:
                classes[name] = next((x for x in _SHORTCUTS if x not in classes.values()), "")
        return dataclasses.replace(self, classes=classes)

    def with_used_classes(self) -> Self:
        """Adds the classes that only the labels name, as they do after an edit by hand."""
        return self.with_classes(sorted({x for label in self.labels.values() for x in label}))

    def with_labels(self, changes: Mapping[Key, Label | None]) -> Self:
        """Sets labels. None removes one."""
        merged = {**self.labels, **changes}
        labels = {key: label for key, label in merged.items() if label is not None}
        return dataclasses.replace(self, labels=labels)

    def spelling(self, name: str) -> str | None:
        """Returns the class that `train` would take this name for, if there is one."""
        return next((x for x in self.classes if category_text(x) == category_text(name)), None)

    def check_classes(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.classes:
                raise ConflictError(f"The class {name} no longer exists.")

    def add_class(self, name: str) -> Self:
        if existing := self.spelling(name := checked_name(name)):
            raise InputError(f"There is a class {existing} already.")
        return self.with_classes([name])

    def rename_class(self, old: str, new: str) -> Self:
        self.check_classes([old])
        new = checked_name(new)
        others = {name: key for name, key in self.classes.items() if name != old}
        if existing := Annotations(classes=others).spelling(new):
            raise InputError(f"There is a class {existing} already. To join the two, merge them.")
        classes = {new if name == old else name: key for name, key in self.classes.items()}
        return dataclasses.replace(self._replace_in_labels(old, (new,)), classes=classes)

    def merge_class(self, old: str, into: str) -> Self:
        self.check_classes([old, into])
        if old == into:
            raise InputError("Choose another class to merge it into.")
        return self._replace_in_labels(old, (into,))._without_class(old)

    def remove_class(self, name: str, count: int) -> Self:
        """Removes a class and its labels, if it has the `count` labels that the user saw."""
        self.check_classes([name])
        if count != (actual := sum(name in label for label in self.labels.values())):
            raise ConflictError(f"The class {name} now has {actual} labels, not {count}.")
        return self._replace_in_labels(name, ())._without_class(name)

    def with_multi_label(self, multi_label: bool) -> Self:
        if not multi_label and (count := sum(len(x) != 1 for x in self.labels.values())):
            raise InputError(
                f"Some inputs have several classes or none ({count} in all). Change those first."
            )
        return dataclasses.replace(self, multi_label=multi_label)

    def _replace_in_labels(self, old: str, new: Label) -> Self:
        changes: dict[Key, Label | None] = {}
        for key, label in self.labels.items():
            if old in label:
                names = tuple(sorted({*label, *new} - ({old} - {*new})))
                changes[key] = names if names or self.multi_label else None
        return self.with_labels(changes)

    def _without_class(self, old: str) -> Self:
        classes = {name: key for name, key in self.classes.items() if name != old}
        return dataclasses.replace(self, classes=classes)


def confirmation(key: Key, label: Label) -> str:
    """Identifies a checked label. It stops matching when the label changes."""
    return digest(key, label)


def checked_name(name: str) -> str:
    """Returns a tidy class name, if `train` would read it as that class."""
    name = " ".join(name.split())
    if not name or len(name) > _MAX_NAME_LENGTH:
        raise InputError(f"A class name has 1 to {_MAX_NAME_LENGTH} characters.")
    is_list = name.startswith('["') or name == "[]"
    if not category_text(name) or name in SIGNS or is_list or safe_cell(name) != name:
        raise InputError(
            f"{name!r} would be read as a formula, a list or no label. Choose another name."
        )
    return name
