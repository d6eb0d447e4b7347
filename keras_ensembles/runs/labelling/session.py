"""The state of the labelling page: what it shows next, and what each action changes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_ensembles.data.schema import IMAGE
from keras_ensembles.data.tables.categories import SIGNS, category_text
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.active_learning import select_by_margin, select_for_coverage
from keras_ensembles.runs.labelling.label_file import LabelFile
from keras_ensembles.runs.labelling.online_probe import OnlineProbe, fit_probe
from keras_ensembles.runs.labelling.zero_shot import ZeroShotClassifier
from keras_ensembles.runs.pool import Pool
from keras_ensembles.spreadsheets import safe_cell

GRID_SIZE = 20
_MIN_READ_FOR_GRID = 64
# With fewer labels per class than this, the probe's margins say too little to choose by.
_MIN_LABELS_PER_CLASS_FOR_MARGINS = 4
_MAX_COMPARED_LABELS = 1000
_MAX_NAME_LENGTH = 100
_MAX_SHOWN_CELLS = 30
_MAX_SHOWN_ERRORS = 5
# A label is doubted if its class has enough examples, and another class leads it by this gap.
_MAX_DOUBTED = 8
_MIN_LABELS_TO_DOUBT = 5
_MIN_GAP_TO_DOUBT = 0.25

_Grid = dict[int, str | None]  # This maps each shown row to its guess, if it has one.


class _UndoStep(NamedTuple):
    labels: dict[int, str | None]
    grid: _Grid


class Session:
    """One user's work on one pool.

    Attributes:
        pool: The examples.
        classes: The class names, in the order of their keys.
        zero_shot: Guesses from the class names until there are labels, if it is set.
        failure: Why reading the pool stopped, if it did.
    """

    def __init__(self, pool: Pool, file: LabelFile, classes: Sequence[str]) -> None:
        self.pool, self._file = pool, file
        self.classes: list[str] = []
        for name in classes:
            self.add_class(name, file.classes)
        self.classes += [name for name in file.classes if name not in self.classes]
        self.zero_shot: ZeroShotClassifier | None = None
        self.failure = ""
        self._grid: _Grid = {}
        self._skipped: set[int] = set()
        self._undo_steps: list[_UndoStep] = []
        self._zero_shot_guesses: _Grid = {}

    def update_zero_shot_guesses(self) -> None:
        """This takes seconds, so the grid is shown first and a background thread calls this."""
        if self.zero_shot and (rows := self._rows_without_guess):
            self._zero_shot_guesses |= self.zero_shot.predict(rows, list(self.classes))

    def add_class(self, name: str, other_spellings: Sequence[str] = ()) -> None:
        """Adds a class, if `train` would read its name as that class and no other."""
        name = " ".join(name.split())
        is_missing_value = not category_text(name) or name in SIGNS
        if is_missing_value or safe_cell(name) != name or len(name) > _MAX_NAME_LENGTH:
            raise InputError(
                f"{name[:40]!r} would be read as a formula or as no label. Choose another name."
            )
        known = {category_text(x): x for x in (*other_spellings, *self.classes)}
        if (name := known.get(category_text(name), name)) not in self.classes:
            self.classes.append(name)

    def set_labels(self, labels: Mapping[int, str | None]) -> None:
        """Saves labels by row. None skips an example, and removes any label that it has."""
        are_known = set(labels.values()) <= {None, *self.classes}
        if not are_known or not set(labels) <= set(self.pool.embeddings):
            raise InputError("The page is out of date. Load it again.")
        before = self._file.by_row()
        self._file.change(labels)
        self._undo_steps.append(
            _UndoStep({row: before.get(row) for row in labels}, dict(self._grid))
        )
        self._skipped |= {row for row, label in labels.items() if label is None}

    def undo(self) -> None:
        if self._undo_steps:
            self._file.change(self._undo_steps[-1].labels)
            labels, self._grid = self._undo_steps.pop()
            self._skipped -= set(labels)

    def state(self) -> dict[str, Any]:
        """Returns all that the page shows. It draws a new grid once the last one is done."""
        labels, embeddings = self._file.by_row(), dict(self.pool.embeddings)
        read = len(embeddings) + len(self.pool.errors)
        probe = fit_probe(embeddings, self.pool.hashes, labels)
        done = labels.keys() | self._skipped
        self._grid = {row: guess for row, guess in self._grid.items() if row not in done}
        if not self._grid and read >= min(_MIN_READ_FOR_GRID + len(labels), len(self.pool)):
            self._grid = self._next_grid(embeddings, labels, probe)
        errors = list(self.pool.errors.items())[:_MAX_SHOWN_ERRORS]
        return {
            "classes": self.classes,
            "guessing": bool(self.zero_shot and self._rows_without_guess),
            "grid": [
                self._tile(row) | {"guess": guess or self._zero_shot_guesses.get(row)}
                for row, guess in self._grid.items()
            ],
            "saved": len(labels),
            "read": read,
            "unreadable": [f"{self.pool.name(row)}: {error}" for row, error in errors],
            "total": len(self.pool),
            "can_undo": bool(self._undo_steps),
            "failure": self.failure,
            **(self._metrics(probe, labels) if probe else {"per_class": [], "doubted": []}),
        }

    @property
    def _rows_without_guess(self) -> list[int]:
        guessed = self._zero_shot_guesses
        return [row for row, guess in self._grid.items() if guess is None and row not in guessed]

    def _next_grid(
        self,
        embeddings: dict[int, np.ndarray],
        labels: Mapping[int, str],
        probe: OnlineProbe | None,
    ) -> _Grid:
        """Chooses examples that cover the pool at first, and later those of the lowest margin."""
        rows = np.array([row for row in embeddings if row not in self._skipped], int)
        is_unlabelled = ~np.isin(rows, list(labels))
        if not is_unlabelled.any():
            return {}
        points = np.array([embeddings[row] for row in rows])
        picks = np.empty(0, int)
        if probe and len(labels) >= _MIN_LABELS_PER_CLASS_FOR_MARGINS * len(self.classes):
            top_two = np.sort(probe.predict(points[is_unlabelled]), axis=1)[:, -2:]
            labelled = points[~is_unlabelled][-_MAX_COMPARED_LABELS:]
            margins = top_two[:, 1] - top_two[:, 0]
            chosen = select_by_margin(margins, points[is_unlabelled], labelled, GRID_SIZE)
            picks = np.flatnonzero(is_unlabelled)[chosen]
        if not len(picks):
            picks = select_for_coverage(points, np.flatnonzero(~is_unlabelled).tolist(), GRID_SIZE)
        if probe is None:
            return dict.fromkeys(rows[picks].tolist())
        guesses = (probe.classes[index] for index in probe.predict(points[picks]).argmax(axis=1))
        return dict(zip(rows[picks].tolist(), guesses, strict=True))

    def _metrics(self, probe: OnlineProbe, labels: Mapping[int, str]) -> dict[str, Any]:
        """Returns the held-out accuracy, overall and by class, and the labels that look wrong."""
        scores = probe.held_out_scores
        true = np.array([probe.classes.index(labels[row]) for row in probe.rows])
        predicted = scores.argmax(axis=1)
        gaps = scores.max(axis=1) - scores[np.arange(len(true)), true]
        gaps[np.bincount(true)[true] < _MIN_LABELS_TO_DOUBT] = 0
        doubted = [i for i in np.argsort(-gaps)[:_MAX_DOUBTED] if gaps[i] > _MIN_GAP_TO_DOUBT]
        return {
            "accuracy": float(np.mean(predicted == true)),
            "per_class": [
                {
                    "name": name,
                    "labels": int(sum(true == index)),
                    "right": float(np.mean(predicted[true == index] == index)),
                }
                for index, name in enumerate(probe.classes)
            ],
            "doubted": [
                self._tile(probe.rows[i])
                | {"label": labels[probe.rows[i]], "guess": probe.classes[predicted[i]]}
                for i in doubted
            ],
        }

    def _tile(self, row: int) -> dict[str, Any]:
        cells = self.pool.cells.iloc[row].drop(list(self.pool.schema.names(IMAGE)))
        return {
            "id": row,
            "name": self.pool.name(row),
            "has_image": self.pool.image_path(row) is not None,
            "cells": list(cells.items())[:_MAX_SHOWN_CELLS],
        }
