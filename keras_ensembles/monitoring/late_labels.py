"""Scores logged predictions on the labels that arrive later."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.data.dataset import Dataset, Split, index_labels
from keras_ensembles.data.opening import open_part
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.sources import Source
from keras_ensembles.data.tables.label_columns import read_labelled, split_labels
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.data.tables.table_formats import TABLE_SUFFIXES
from keras_ensembles.data.tables.tables import as_frame
from keras_ensembles.errors import InputError
from keras_ensembles.monitoring.observations import input_hashes
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.label_sets import widened_for
from keras_ensembles.targets.outputs import Outputs
from keras_ensembles.targets.spellings import label_indices
from keras_ensembles.targets.target import Target


def logged_errors(run: Run, log: pd.DataFrame, source: Source) -> pd.Series:
    """Returns whether each labelled prediction was wrong or, for a number, by how much.

    The labels are a table with `id` and `label`, or any data set that has the inputs themselves.
    """
    key, keys, dataset = _by_id(run, log, source) or _by_content(run, source)
    target = widened_for(run.predictor.target, dataset, dataset.train)
    labels = np.concatenate([target.read(dataset, split) for split in dataset.splits])
    rows = pd.Series(range(len(keys)), keys).groupby(level=0).last().reindex(log[key])
    labelled = log[rows.notna().to_numpy()].drop_duplicates(key)
    if labelled.empty:
        raise InputError(
            "None of these labels is for a logged prediction. Pass a table with the columns id "
            "and label, or the labelled inputs themselves."
        )
    own = labels[rows.dropna().groupby(level=0).first()[labelled[key]].to_numpy(int)]
    errors = inspector(target).errors(_outputs(labelled, target), own)
    return pd.Series(errors.astype(float), labelled.index)


def _by_id(run: Run, log: pd.DataFrame, source: Source) -> tuple[str, list[str], Dataset] | None:
    """Reads a table whose column `id` has the IDs of logged predictions, if it is one."""
    schema, cells = run.predictor.schema, None
    own = run.settings({})
    for settings in (own, run.settings({"label_column": "label", "label_columns": ()})):
        with contextlib.suppress(InputError):
            if isinstance(source, pd.DataFrame):
                cells = as_frame(source)
            elif isinstance(source, str | os.PathLike) and Path(source).suffix in TABLE_SUFFIXES:
                cells = read_labelled(Path(source).expanduser(), settings, Schema())
            if cells is None or not (names := [x for x in cells if column_key(x) == "id"]):
                return None
            if not cells[names[0]].isin(log["id"]).any():
                return None
            cells, texts, _ = split_labels(cells, settings, schema)
            label_texts, (indices,) = index_labels(texts)
            split = Split(indices, cells.iloc.__getitem__, cells=cells)
            return (
                "id",
                list(cells[names[0]]),
                Dataset("--labels", label_texts, split, None, schema),
            )
    return None


def _by_content(run: Run, source: Source) -> tuple[str, list[str], Dataset]:
    predictor, hashes = run.predictor, []
    dataset = open_part(source, run.settings({"group_column": None}), predictor.schema)
    for rows in (split.read_all() for split in dataset.splits):
        features = predictor.preprocessor.encode(rows) if predictor.preprocessor.is_exact else {}
        hashes += input_hashes(predictor, rows, features)
    return "hash", hashes, dataset


def _outputs(log: pd.DataFrame, target: Target) -> Outputs:
    """Converts the logged columns back into the outputs that they came from."""
    outputs = {x: np.array(log[x].tolist()) for x in ("prediction", "anomalous") if x in log}
    if "label" in log:
        outputs["label_index"] = label_indices(target.names, log["label"])
    if "labels" in log:
        outputs["tags"] = np.array(
            [[name in tags for name in target.names] for tags in log["labels"]]
        )
    return outputs
