"""Applies each action to what is on disk at that moment, and keeps the undo history."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.ownership import is_record
from keras_ensembles.web.labelling.annotations import Annotations, checked_name
from keras_ensembles.web.labelling.history import Step, recent
from keras_ensembles.web.labelling.identities import Identities, digest
from keras_ensembles.web.labelling.label_file import ConflictError, LabelFile

_STATE_KEYS = ("classes", "given_classes", "multi_label", "confirmed", "history")


class LabelStore:
    """The label file, and a JSON file beside it with the classes and the undo history.

    The labels are read from the label file for every request, so an edit by hand always counts.
    Any thread may call any method.

    Attributes:
        path: The label file.
        identities: The keys and the IDs of the inputs.
        id: Identifies the label file, so that a page of another one cannot act on this one.
    """

    def __init__(self, path: Path, identities: Identities, classes: Sequence[str] = ()) -> None:
        self.path, self.identities, self.id = path, identities, digest(str(path.resolve()))
        self._file = LabelFile(path, identities)
        self._state_path = path.with_name(f"{path.name}.json")
        self._lock = threading.RLock()
        self._saved = Annotations()
        self._history: list[Step] = []
        self._given_classes: list[str] = []
        files.check_replaceable(self._state_path, is_record)
        # Deleting the label file starts afresh.
        if path.exists() and self._state_path.exists():
            self._load_state()
        self._applied = {step.id for step in self._history}
        self._add_given_classes(classes)

    def read(self) -> Annotations:
        """Returns what is on disk now. Raises `InputError` if the label file is malformed."""
        with self._lock:
            labels, multi_label = self._file.read(self._saved.multi_label, self._saved.classes)
            current = dataclasses.replace(self._saved, labels=labels, multi_label=multi_label)
            return current.with_used_classes()

    def snapshot(self) -> tuple[Annotations, list[Step], str]:
        """Returns the result of `read`, with the history and a hash of the labels."""
        with self._lock:
            return self.read(), self._history, self._file.version

    def apply(self, action_id: str, text: str, edit: Callable[[Annotations], Annotations]) -> None:
        """Saves an edit as one step. An action that is sent twice is applied once."""
        with self._lock:
            if action_id not in self._applied:
                after = edit(before := self.read())
                step = Step.between(action_id, text, before, after)
                self._save(before, after, recent([*self._history, step]))
                self._applied.add(action_id)

    def undo(self, action_id: str, step_id: str) -> int:
        """Takes back the last step. Returns how many of its labels stay, as edited by hand."""
        with self._lock:
            if action_id in self._applied:
                return 0
            if not self._history or self._history[-1].id != step_id:
                raise ConflictError("That is no longer the last action.")
            after, kept = self._history[-1].undo(before := self.read())
            self._save(before, after, self._history[:-1])
            self._applied.add(action_id)
            return kept

    def clear_skipped(self) -> None:
        """Offers the skipped inputs again, without a step in the history."""
        with self._lock:
            self._saved = dataclasses.replace(self._saved, skipped=frozenset())

    def _add_given_classes(self, names: Sequence[str]) -> None:
        """A name counts only the first time, so that a restart does not bring back a typo."""
        for name in map(checked_name, names):
            if name not in self._given_classes:
                self._given_classes.append(name)
                self._saved = self._saved.with_classes([self.read().spelling(name) or name])
        self.read()

    def _save(self, before: Annotations, after: Annotations, history: list[Step]) -> None:
        is_converted = before.multi_label != after.multi_label
        changes = {
            key: after.labels.get(key)
            for key in {**before.labels, **after.labels}
            if is_converted or before.labels.get(key) != after.labels.get(key)
        }
        state: dict[str, object] = {
            "classes": after.classes,
            "given_classes": self._given_classes,
            "multi_label": after.multi_label,
            "confirmed": sorted(after.confirmed),
            "history": [vars(step) for step in history],
        }
        # The state replaces the earlier one only once the labels are on disk.
        with files.staged(self._state_path, is_record) as temporary:
            files.write_json(temporary, state)
            self._file.write(changes, after.multi_label)
        self._saved, self._history = after, history

    def _load_state(self) -> None:
        state = files.read_json(self._state_path, _STATE_KEYS)
        try:
            self._saved = Annotations(
                classes=dict(state["classes"]),
                multi_label=bool(state["multi_label"]),
                confirmed=frozenset(state["confirmed"]),
            )
            self._given_classes = list(state["given_classes"])
            self._history = list(map(Step.from_json, state["history"]))
        except (KeyError, TypeError, ValueError) as error:
            raise files.damaged(self._state_path, error) from error
