"""A step of the undo history: the difference that one action made."""

import dataclasses
from typing import Any, Self

from keras_ensembles.aliases import JsonObject
from keras_ensembles.web.labelling.annotations import Annotations
from keras_ensembles.web.labelling.identities import Key
from keras_ensembles.web.labelling.label_file import Label

_MAX_STEPS = 100
_MAX_CHANGES = 5000  # The history is written at each action, so it has to stay small.


@dataclasses.dataclass(frozen=True)
class Step:
    """What an action changed.

    Attributes:
        id: The action's ID, by which the page asks to undo it.
        text: What the page says about it.
        labels: Each changed input, with its label before and after.
        classes: The classes before and after, if they changed.
        multi_label: The earlier value of that setting, if it changed.
        confirmed: The confirmations that it added.
        skipped: The inputs that it skipped.
    """

    id: str
    text: str
    labels: list[tuple[Key, Label | None, Label | None]]
    classes: tuple[dict[str, str], dict[str, str]] | None
    multi_label: bool | None
    confirmed: list[str]
    skipped: list[str]

    @classmethod
    def between(cls, action_id: str, text: str, before: Annotations, after: Annotations) -> Self:
        keys = {**before.labels, **after.labels}
        labels = ((key, before.labels.get(key), after.labels.get(key)) for key in keys)
        return cls(
            action_id,
            text,
            [(key, old, new) for key, old, new in labels if old != new],
            None if before.classes == after.classes else ({**before.classes}, {**after.classes}),
            None if before.multi_label == after.multi_label else before.multi_label,
            sorted(after.confirmed - before.confirmed),
            sorted(after.skipped - before.skipped),
        )

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        labels: Any = [
            tuple(None if part is None else tuple(part) for part in change)
            for change in stored["labels"]
        ]
        return cls(**stored | {"labels": labels})

    @property
    def changes_classes(self) -> bool:
        return self.classes is not None or self.multi_label is not None

    def undo(self, current: Annotations) -> tuple[Annotations, int]:
        """Takes the step back, except for labels that have been edited by hand since.

        Returns the result, and the number of those labels.
        """
        changes = {key: old for key, old, new in self.labels if current.labels.get(key) == new}
        result = dataclasses.replace(
            current.with_labels(changes),
            confirmed=current.confirmed - set(self.confirmed),
            skipped=current.skipped - set(self.skipped),
        )
        if self.classes:
            before, after = self.classes
            newer = [name for name in current.classes if name not in after]
            result = dataclasses.replace(result, classes=before).with_classes(newer)
        if self.multi_label is not None:
            result = result.with_multi_label(self.multi_label)
        return result.with_used_classes(), len(self.labels) - len(changes)


def recent(steps: list[Step]) -> list[Step]:
    """Returns the steps that are worth keeping, which always include the last one."""
    steps = steps[-_MAX_STEPS:]
    while len(steps) > 1 and sum(len(step.labels) for step in steps) > _MAX_CHANGES:
        steps = steps[1:]
    return steps
