"""The actions that the page sends. Each names its inputs by ID, and says what the user saw."""

import dataclasses
from typing import Annotated, Literal

import pydantic

from keras_ensembles.errors import InputError
from keras_ensembles.web.labelling.annotations import Annotations, confirmation
from keras_ensembles.web.labelling.identities import Identities, Key
from keras_ensembles.web.labelling.label_file import ConflictError, Label
from keras_ensembles.web.labelling.store import LabelStore


class _Action(pydantic.BaseModel):
    """`id` is unique to the action, `file` is the store's ID, and `text` describes the action."""

    id: str = pydantic.Field(min_length=1, max_length=64)
    file: str
    text: str = pydantic.Field(max_length=1000)


class Change(pydantic.BaseModel):
    """An input's label as the page showed it, and the label that the user chose. None is none."""

    id: str
    before: list[str] | None
    after: list[str] | None


class SetLabels(_Action):
    """Sets labels, all or none. A change from a label to the same one confirms that label."""

    type: Literal["label"]
    changes: list[Change]
    multi_label: bool

    def edit(self, current: Annotations, identities: Identities) -> Annotations:
        if self.multi_label != current.multi_label:
            raise ConflictError("The number of classes that an input may have has changed.")
        changes: dict[Key, Label | None] = {}
        confirmed = set(current.confirmed)
        for change in self.changes:
            if (key := identities.keys.get(change.id)) is None:
                raise ConflictError("An input has been changed or removed since it was shown.")
            before, after = _as_label(change.before), _as_label(change.after)
            if current.labels.get(key) not in (before, after):
                raise ConflictError(
                    "A label has been changed elsewhere since it was shown. The page now shows it."
                )
            current.check_classes(after or ())
            if after is not None and len(after) != 1 and not current.multi_label:
                raise InputError("An input takes one class. Allow several under Classes.")
            if after is not None and after == before:
                confirmed.add(confirmation(key, after))
            changes[key] = after
        return dataclasses.replace(current.with_labels(changes), confirmed=frozenset(confirmed))


class Skip(_Action):
    type: Literal["skip"]
    inputs: list[str]

    def edit(self, current: Annotations, identities: Identities) -> Annotations:
        return dataclasses.replace(current, skipped=current.skipped | set(self.inputs))


class AddClass(_Action):
    type: Literal["add_class"]
    name: str

    def edit(self, current: Annotations, identities: Identities) -> Annotations:
        return current.add_class(self.name)


class RenameClass(_Action):
    type: Literal["rename_class"]
    name: str
    to: str

    def edit(self, current: Annotations, identities: Identities) -> Annotations:
        return current.rename_class(self.name, self.to)


class MergeClass(_Action):
    type: Literal["merge_class"]
    name: str
    to: str

    def edit(self, current: Annotations, identities: Identities) -> Annotations:
        return current.merge_class(self.name, self.to)


class RemoveClass(_Action):
    type: Literal["remove_class"]
    name: str
    count: int

    def edit(self, current: Annotations, identities: Identities) -> Annotations:
        return current.remove_class(self.name, self.count)


class SetMultiLabel(_Action):
    type: Literal["multi_label"]
    value: bool

    def edit(self, current: Annotations, identities: Identities) -> Annotations:
        return current.with_multi_label(self.value)


class Undo(_Action):
    type: Literal["undo"]
    step: str


Action = Annotated[
    SetLabels | Skip | AddClass | RenameClass | MergeClass | RemoveClass | SetMultiLabel | Undo,
    pydantic.Field(discriminator="type"),
]


def perform(action: Action, store: LabelStore) -> str:
    """Saves an action, and returns anything that the user should be told about it."""
    if action.file != store.id:
        raise ConflictError("The command now writes to another file. Load the page again.")
    if not isinstance(action, Undo):
        store.apply(action.id, action.text, lambda current: action.edit(current, store.identities))
    elif kept := store.undo(action.id, action.step):
        return f"Undo has left the labels that were edited in the file since ({kept} in all)."
    return ""


def _as_label(names: list[str] | None) -> Label | None:
    return None if names is None else tuple(sorted(set(names)))
