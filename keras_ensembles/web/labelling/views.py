"""What the page shows: the saved state, the next batch to label, and the labels to review."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.schema import SOUND, TEXT
from keras_ensembles.prediction.active_learning import select_by_margin, select_for_coverage
from keras_ensembles.web.labelling.annotations import Annotations, confirmation
from keras_ensembles.web.labelling.guesses import guess_labels
from keras_ensembles.web.labelling.history import Step
from keras_ensembles.web.labelling.label_file import Label
from keras_ensembles.web.labelling.online_probe import OnlineProbe, fit_probe
from keras_ensembles.web.labelling.reader import Reader
from keras_ensembles.web.labelling.store import LabelStore

BATCH_SIZE = 20
_MIN_READ_FOR_BATCH = 64
# With fewer labels per class than this, the probe's margins say too little to choose by.
_MIN_LABELS_PER_CLASS_FOR_MARGINS = 4
_MAX_COMPARED_LABELS = 1000
_MAX_LABELS_TO_CHECK_NAMES = 100
_MAX_SHOWN_CELLS = 30
_MAX_SHOWN_ERRORS = 5
# A label is doubted if its class has enough examples, and another label leads it by this gap.
_MAX_DOUBTED = 12
_MIN_LABELS_TO_DOUBT = 5
_MIN_GAP_TO_DOUBT = 0.25


class Views:
    """Builds the page's data. It changes nothing, and names every input by its ID."""

    def __init__(self, store: LabelStore, reader: Reader) -> None:
        self._store, self._reader = store, reader
        self._pool, self._identities = reader.pool, store.identities
        self._ids = {row: input_id for input_id, row in self._identities.rows.items()}

    def state(self) -> JsonObject:
        """Returns what is saved, and how far the background work is."""
        current, history, version = self._store.snapshot()
        ids, errors = self._identities.ids, list(self._pool.errors.items())
        labels = {ids[key]: label for key, label in current.labels.items() if key in ids}
        counts = collections.Counter(name for label in current.labels.values() for name in label)
        confirmed = [
            ids[key]
            for key, label in current.labels.items()
            if current.confirmed and key in ids and confirmation(key, label) in current.confirmed
        ]
        return {
            "file": self._store.id,
            "version": version,
            "classes": [
                {"name": name, "key": key, "count": counts[name]}
                for name, key in current.classes.items()
            ],
            "multi_label": current.multi_label,
            "labels": labels,
            "other_labels": len(current.labels) - len(labels),
            "confirmed": confirmed,
            "skipped": sorted(current.skipped),
            "history": list(map(self._step, history)),
            "total": len(ids),
            "read": len(self._pool.embeddings) + len(errors),
            "is_reading": not self._reader.is_done,
            "is_guessing": self._reader.is_guessing,
            "unreadable": len(errors),
            "problems": [
                *self._reader.failures,
                *(f"{self._pool.name(row)}: {error}" for row, error in errors[:_MAX_SHOWN_ERRORS]),
            ],
        }

    def batch(self, keep: Sequence[str] = ()) -> dict[str, object]:
        """Returns the inputs in `keep` or, without any, those to label next, with their guesses."""
        is_done, current = self._reader.is_done, self._store.read()
        embeddings, labels = self._embeddings(), self._labels_by_row(current)
        wanted = [self._identities.rows[x] for x in keep if x in self._identities.rows]
        left = [row for row in embeddings if row not in labels]
        skipped = {row for row in left if self._ids[row] in current.skipped}
        if not is_done and len(left) - len(skipped) < _MIN_READ_FOR_BATCH:
            return {"is_waiting": True, "items": []}
        probe = fit_probe(embeddings, self._pool.hashes, labels, current.multi_label)
        offered = {row: point for row, point in embeddings.items() if row not in skipped}
        rows = [row for row in wanted if row not in self._pool.errors]
        rows = rows or _choose(offered, labels, probe, len(current.classes))

        classes, by_name, is_guessing = list(current.classes), {}, False
        if rows and not current.multi_label:
            checked = [row for row in labels if row in embeddings][-_MAX_LABELS_TO_CHECK_NAMES:]
            by_name = self._reader.guesses([*rows, *checked], classes)
            is_guessing = not by_name and self._reader.is_guessing
            # Only the first guesses take long. Later ones are worth the wait.
            if is_guessing and self._reader.has_guessed(classes):
                return {"is_waiting": True, "keep": [self._ids[row] for row in rows], "items": []}
        large = self._reader.zero_shot_embeddings() if by_name else {}
        probes = [probe, fit_probe(large, self._pool.hashes, labels)]
        known = [row for row in rows if row in embeddings]
        guesses = guess_labels(known, probes, by_name, labels, classes)
        return {
            "is_waiting": False,
            "is_guessing": is_guessing,
            "skipped": len(skipped),
            "items": [self._item(row) | {"guess": guesses.get(row)} for row in rows],
        }

    def review(self) -> JsonObject:
        """Returns all labelled inputs, the held-out accuracy, and the labels that look wrong."""
        current = self._store.read()
        labels = self._labels_by_row(current)
        review: JsonObject = {"accuracy": None, "recall": [], "doubted": []}
        review["items"] = [self._item(row) for row in reversed(labels)]
        probe = fit_probe(self._embeddings(), self._pool.hashes, labels, current.multi_label)
        if probe is None:
            return review
        scores = probe.held_out_scores()
        pairs = list(zip(map(labels.__getitem__, probe.rows), probe.labels(scores), strict=True))
        review["accuracy"] = float(np.mean([given == guess for given, guess in pairs]))
        review["recall"] = [
            (name, float(np.mean([name in guess for given, guess in pairs if name in given])))
            for name in probe.classes
        ]
        gaps, is_rare = probe.gaps(scores), probe.multi_hot.sum(axis=0) < _MIN_LABELS_TO_DOUBT
        gaps[probe.multi_hot[:, is_rare].any(axis=1)] = 0
        for index in np.argsort(-gaps)[: np.sum(gaps > _MIN_GAP_TO_DOUBT)]:
            input_id, (given, guess) = self._ids[probe.rows[index]], pairs[index]
            is_confirmed = confirmation(self._identities.keys[input_id], given) in current.confirmed
            if not is_confirmed and len(review["doubted"]) < _MAX_DOUBTED:
                review["doubted"].append(self._item(probe.rows[index]) | {"guess": guess})
        return review

    def _embeddings(self) -> dict[int, np.ndarray]:
        """Copies the embeddings, which another thread adds to, and leaves out repeated rows."""
        return {row: x for row, x in dict(self._pool.embeddings).items() if row in self._ids}

    def _labels_by_row(self, current: Annotations) -> dict[int, Label]:
        ids, rows = self._identities.ids, self._identities.rows
        return {rows[ids[key]]: label for key, label in current.labels.items() if key in ids}

    def _step(self, step: Step) -> dict[str, object]:
        ids = self._identities.ids
        changes = [
            {"id": ids[key], "before": before, "after": after}
            for key, before, after in step.labels
            if key in ids and not step.changes_classes
        ]
        return {
            "id": step.id,
            "text": step.text,
            "changes": changes,
            "inputs": step.skipped,
            "changes_classes": step.changes_classes,
        }

    def _item(self, row: int) -> dict[str, object]:
        images, cells = self._pool.schema.files, self._pool.cells.iloc[row]
        texts = self._pool.schema.names(TEXT)
        shown = [(name, str(cell)) for name, cell in cells.items() if name not in images]
        shown.sort(key=lambda cell: cell[0] not in texts)
        return {
            "id": self._ids[row],
            "name": self._pool.name(row),
            "has_image": self._pool.file_path(row) is not None,
            "has_audio": bool(images) and images[0] in self._pool.schema.names(SOUND),
            "cells": shown[:_MAX_SHOWN_CELLS],
            "texts": sum(name in texts for name, _ in shown),
            "columns": len(shown),
        }


def _choose(
    embeddings: Mapping[int, np.ndarray],
    labels: Mapping[int, Label],
    probe: OnlineProbe | None,
    classes: int,
) -> list[int]:
    """Chooses rows that cover the pool at first, and later those of the lowest margin."""
    rows = np.array(list(embeddings), int)
    is_unlabelled = ~np.isin(rows, list(labels))
    if not is_unlabelled.any():
        return []
    points = np.array(list(embeddings.values()))
    picks = np.empty(0, int)
    if probe and len(labels) >= _MIN_LABELS_PER_CLASS_FOR_MARGINS * classes:
        margins = probe.margins(probe.predict(points[is_unlabelled]))
        labelled = points[~is_unlabelled][-_MAX_COMPARED_LABELS:]
        chosen = select_by_margin(margins, points[is_unlabelled], labelled, BATCH_SIZE)
        picks = np.flatnonzero(is_unlabelled)[chosen]
    if not len(picks):
        picks = select_for_coverage(points, np.flatnonzero(~is_unlabelled).tolist(), BATCH_SIZE)
    return list(rows[picks].tolist())
