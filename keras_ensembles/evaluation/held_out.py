"""Gets several runs' predictions for the same examples, none from a model trained on it.

A run has an out-of-fold prediction for each of its own examples, and simply predicts the others.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.training_rows import paired_rows
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.label_sets import padded, translated, widened, widened_for
from keras_ensembles.targets.outputs import OUT_OF_FOLD, Outputs, ReportData
from keras_ensembles.targets.target import Target


@dataclasses.dataclass(frozen=True, eq=False)
class Scored:
    """One run's predictions for some labelled examples.

    Attributes:
        target: The run's target, with any classes or tags that it does not know.
        names: Where a user finds each example.
        labels: The labels, as that target encodes them.
        outputs: The predictions. Those of an example that is not `is_held_out` mean nothing.
        is_held_out: Whether a model that was not trained on the example has predicted it.
        groups: A number that near-duplicates and examples of one subject share.
        training_rows: Each example's row in the run's training data, or -1.
    """

    target: Target
    names: np.ndarray
    labels: np.ndarray
    outputs: Outputs
    is_held_out: np.ndarray
    groups: np.ndarray
    training_rows: np.ndarray

    def __getitem__(self, mask: np.ndarray) -> Self:
        arrays = {name: x[mask] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return dataclasses.replace(self, outputs=take_rows(self.outputs, mask), **arrays)


def on_new_examples(run: Run, dataset: Dataset) -> Scored:
    """Predicts the data set's last split. The run's training examples are not held out."""
    predictor, split = run.predictor, dataset.splits[-1]
    target = widened_for(predictor.target, dataset, split)
    labels, rows = target.read(dataset, split), split.read_all()
    features = predictor.preprocessor.encode(rows, use_cache=True)
    seen = predictor.was_trained_on(rows, features) & (not dataset.published)
    outputs = padded(predictor.predict_inputs(rows, features=features), target)
    no_rows = np.full(len(labels), -1)
    return Scored(target, _names(split), labels, outputs, ~seen, _subjects(split), no_rows)


def on_training_data(run: Run, dataset: Dataset) -> Scored:
    """Scores a training split that has some of the run's own examples, and perhaps others."""
    predictor, split, stored = run.predictor, dataset.train, run.report_data()
    target = widened_for(predictor.target, dataset, split)
    rows = _training_rows(predictor, stored, split)
    scored = _out_of_fold(stored, target, _names(split), target.read(dataset, split), rows)
    if not len(new := np.flatnonzero(rows < 0)):
        return scored
    inputs = split.read(new)
    features = predictor.preprocessor.encode(inputs, use_cache=True)
    predicted = padded(predictor.predict_inputs(inputs, features=features), target)
    outputs = {}
    for name in predicted.keys() & (scored.outputs or predicted).keys() - {"member_scores"}:
        empty = np.zeros((len(rows), *predicted[name].shape[1:]), predicted[name].dtype)
        outputs[name] = scored.outputs.get(name, empty)
        outputs[name][new] = predicted[name]
    is_held_out = scored.is_held_out.copy()
    is_held_out[new] = ~predictor.was_trained_on(inputs, features)
    return dataclasses.replace(scored, outputs=outputs, is_held_out=is_held_out)


def on_stored_examples(run: Run, latest: Run) -> Scored:
    """Scores the examples of `latest` that the run has too, from their folders alone."""
    stored, wanted = run.report_data(), latest.report_data()
    if "example_keys" not in stored or "example_keys" not in wanted:
        raise InputError(
            "The runs' training data is not where it was, and an earlier release kept no record "
            "of it. Pass other labelled data as --dataset."
        )
    source = latest.predictor.target
    target = widened(run.predictor.target, source.names)
    labels = translated(wanted["example_labels"], source, target)
    rows = paired_rows(wanted["example_keys"], stored["example_keys"])
    return _out_of_fold(stored, target, wanted["example_names"], labels, rows)


def comparable(runs: Sequence[Scored]) -> list[Scored]:
    """Keeps the examples that every run has held out, and gives them the same groups.

    An example is not new to a run that was trained on its near-duplicate, or on its subject.
    """
    groups = max(runs[::-1], key=lambda run: np.sum(run.training_rows >= 0)).groups
    masks = [
        run.is_held_out
        & ((run.training_rows >= 0) | ~np.isin(groups, groups[run.training_rows >= 0]))
        for run in runs
    ]
    mask = functools.reduce(np.logical_and, masks)
    return [dataclasses.replace(run, groups=groups)[mask] for run in runs]


def _training_rows(predictor: Predictor, stored: ReportData, split: Split) -> np.ndarray:
    """Returns each example's row in the run's training data, or -1 if it has none."""
    rows, known = np.full(len(split.labels), -1), predictor.reference.hashes
    digests = stored.get("training_file_digests")
    if digests is not None and split.file_info is not None and predictor.schema.lone_file_kind:
        rows = paired_rows(np.asarray(split.file_info.index, np.uint64), digests)
    unmatched, free = np.flatnonzero(rows < 0), np.setdiff1d(np.arange(len(known)), rows)
    if len(unmatched) and len(free):
        preprocessor, inputs = predictor.preprocessor, split.read(unmatched)
        features = preprocessor.encode(inputs) if preprocessor.is_exact else {}
        hashes = preprocessor.content_hashes(inputs, features, predictor.schema)
        matches = paired_rows(hashes, known[free])
        rows[unmatched] = np.where(matches < 0, -1, free[matches])
    return rows


def _out_of_fold(
    stored: Mapping[str, np.ndarray],
    target: Target,
    names: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
) -> Scored:
    """Looks up the out-of-fold predictions of the training examples at `rows`."""
    places = pd.Index(stored.get("out_of_fold_rows", np.empty(0, int))).get_indexer(rows)
    outputs = {
        key.removeprefix(OUT_OF_FOLD): x[places]
        for key, x in stored.items()
        if key.startswith(OUT_OF_FOLD)
    }
    groups = -1 - np.arange(len(rows))
    if "example_groups" in stored:
        groups = np.where(rows < 0, groups, stored["example_groups"][rows])
    elif outputs:
        groups = np.where(places < 0, groups, stored["out_of_fold_groups"][places])
    return Scored(target, names, labels, padded(outputs, target), places >= 0, groups, rows)


def _names(split: Split) -> np.ndarray:
    return np.array(list(map(split.file_or_location, range(len(split.labels)))), str)


def _subjects(split: Split) -> np.ndarray:
    own = -1 - np.arange(len(split.labels))
    if split.groups is None:
        return own
    return np.where(split.groups == "", own, pd.factorize(split.groups)[0])
