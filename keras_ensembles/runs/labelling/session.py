"""What the labelling page shows next, and what its answers change."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import normalize

from keras_ensembles.data.tables.categories import SIGNS, category_text
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.active_learning import select_by_margin, select_for_coverage
from keras_ensembles.runs.labelling.label_file import LabelFile
from keras_ensembles.runs.labelling.zero_shot import ZeroShotClassifier
from keras_ensembles.runs.pool import Pool
from keras_ensembles.spreadsheets import safe_cell

GRID = 20
_READY_FROM = 64  # Inputs that must be read before the first grid.
_COVERING_PER_CLASS = 4  # Until then a model knows too little to say what it is torn about.
_MOST_FITTED, _DOUBTED, _LONGEST_NAME = 1000, 8, 100


class Fit(NamedTuple):
    names: list[str]
    rows: list[int]
    held_out: np.ndarray  # Each of those rows' scores, from a fit without it.
    model: RidgeCV


class Session:
    def __init__(self, pool: Pool, file: LabelFile, classes: Sequence[str]) -> None:
        self.pool, self._file, self.classes = pool, file, list[str]()
        for name in classes:
            self.add_class(name, file.classes)
        self.classes += [name for name in file.classes if name not in self.classes]
        self._grid: dict[int, str | None] = {}  # Each input with its guess.
        self._skipped: set[int] = set()
        self._undoing: list[tuple[dict[int, str | None], dict[int, str | None]]] = []
        self.failure = ""
        self.guesser: ZeroShotClassifier | None = None
        self._by_name: dict[int, str | None] = {}

    def guess_by_names(self) -> None:
        """It takes seconds, so the grid is shown first and this runs beside it."""
        if self.guesser and (rows := self._unguessed):
            self._by_name |= self.guesser(rows, list(self.classes))

    @property
    def _unguessed(self) -> list[int]:
        return [row for row, x in self._grid.items() if x is None and row not in self._by_name]

    def add_class(self, name: str, others: Sequence[str] = ()) -> None:
        """Only a name that `train` will read as this class."""
        name = " ".join(name.split())
        if (
            not category_text(name)
            or name in SIGNS
            or safe_cell(name) != name
            or len(name) > _LONGEST_NAME
        ):
            raise InputError(
                f"{name[:40]!r} would be read as a formula or as no label. Choose another name."
            )
        known = {category_text(x): x for x in (*others, *self.classes)}
        if (name := known.get(category_text(name), name)) not in self.classes:
            self.classes.append(name)

    def answer(self, labels: Mapping[int, str | None]) -> None:
        """None skips an input, and takes back any label that it has."""
        if not set(labels) <= set(self.pool.points) or not set(labels.values()) <= {
            None,
            *self.classes,
        }:
            raise InputError("The page is out of date. Load it again.")
        before = self._file.by_row()
        self._file.change(labels)
        self._undoing.append(({row: before.get(row) for row in labels}, dict(self._grid)))
        self._skipped |= {row for row, label in labels.items() if label is None}

    def undo(self) -> None:
        if self._undoing:
            self._file.change(self._undoing[-1][0])
            labels, self._grid = self._undoing.pop()
            self._skipped -= set(labels)

    def state(self) -> dict[str, Any]:
        labels, points = self._file.by_row(), dict(self.pool.points)
        read, fit = len(points) + len(self.pool.errors), fit_labels(points, labels)
        self._grid = {
            r: x for r, x in self._grid.items() if r not in labels and r not in self._skipped
        }
        if not self._grid and read >= min(_READY_FROM + len(labels), len(self.pool)):
            self._grid = self._next_grid(points, labels, fit)
        found = {
            "classes": self.classes,
            "guessing": bool(self.guesser and self._unguessed),
            "grid": [
                self._tile(row) | {"guess": guess or self._by_name.get(row)}
                for row, guess in self._grid.items()
            ],
            "saved": len(labels),
            "read": read,
            "unreadable": [
                f"{self.pool.name(r)}: {x}" for r, x in list(self.pool.errors.items())[:5]
            ],
            "total": len(self.pool),
            "can_undo": bool(self._undoing),
            "failure": self.failure,
        }
        return found | (self._figures(fit, labels) if fit else {"per_class": [], "doubted": []})

    def _next_grid(
        self, points: dict[int, np.ndarray], labels: Mapping[int, str], fit: Fit | None
    ) -> dict[int, str | None]:
        rows = np.array([row for row in points if row not in self._skipped], int)
        if not (free := ~np.isin(rows, list(labels))).any():
            return {}
        places = np.array([points[row] for row in rows])
        scores, picks = fit.model.predict(normalize(places)) if fit else places, np.empty(0, int)
        if fit and len(labels) >= _COVERING_PER_CLASS * len(self.classes):
            margins = np.diff(np.sort(scores[free], axis=1)[:, -2:])[:, 0]
            picks = np.flatnonzero(free)[
                select_by_margin(margins, places[free], places[~free][-_MOST_FITTED:], GRID)
            ]
        if not len(picks):
            picks = select_for_coverage(places, np.flatnonzero(~free).tolist(), GRID)
        return {int(rows[at]): fit.names[scores[at].argmax()] if fit else None for at in picks}

    def _figures(self, fit: Fit, labels: Mapping[int, str]) -> dict[str, Any]:
        given = np.array([fit.names.index(labels[row]) for row in fit.rows])
        answers = fit.held_out.argmax(axis=1)
        gaps = fit.held_out.max(axis=1) - fit.held_out[np.arange(len(given)), given]
        gaps[np.bincount(given)[given] < 5] = 0  # A class of so few cannot be told held out.
        return {
            "accuracy": float(np.mean(answers == given)),
            "per_class": [
                {
                    "name": name,
                    "labels": int(sum(given == at)),
                    "right": float(np.mean(answers[given == at] == at)),
                }
                for at, name in enumerate(fit.names)
            ],
            "doubted": [
                self._tile(fit.rows[at])
                | {"label": labels[fit.rows[at]], "guess": fit.names[answers[at]]}
                for at in np.argsort(-gaps)[:_DOUBTED]
                if gaps[at] > 0.25
            ],
        }

    def _tile(self, row: int) -> dict[str, Any]:
        cells = [] if self.pool.paths else list(self.pool.cells.iloc[row].items())[:30]
        return {"id": row, "name": self.pool.name(row), "cells": cells}


def fit_labels(points: Mapping[int, np.ndarray], labels: Mapping[int, str]) -> Fit | None:
    """One ridge regression, which is quick enough to follow every answer."""
    rows = [row for row in points if row in labels][:_MOST_FITTED]
    names, given = np.unique([labels[row] for row in rows], return_inverse=True)
    if len(names) < 2:
        return None
    model = RidgeCV([0.3], scoring="neg_mean_squared_error", store_cv_results=True)
    model.fit(normalize([points[row] for row in rows]), np.eye(len(names))[given])
    return Fit(names.tolist(), rows, model.cv_results_[..., 0], model)
