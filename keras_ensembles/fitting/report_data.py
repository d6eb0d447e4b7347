"""Collects what the report shows. It is stored with the run, so the report needs no data set."""

import dataclasses
import itertools

import numpy as np
import pandas as pd

from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.dataset import Split
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.inputs.kinds import file_input
from keras_ensembles.evaluation.mistakes import as_texts, shown_values, thumbnails, worst_mistakes
from keras_ensembles.execution.scheduler import NETWORKS
from keras_ensembles.fitting.example_record import example_record
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.importance import column_arrays
from keras_ensembles.fitting.learning_curve import learning_curve
from keras_ensembles.members.batches.stream import batch_stream
from keras_ensembles.members.member import MemberJob
from keras_ensembles.prediction.heat_maps import heat_maps
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.outputs import OUT_OF_FOLD

_AUGMENTED_IMAGES = 24
_MAX_HEAT_MAPS = 120
_MAX_DUPLICATE_SETS = 1000
_HISTORY_POINTS = 200


def collect_report_data(fitted: FittedEnsemble, predictor: Predictor) -> dict[str, np.ndarray]:
    """Returns the content of `evidence.npz`."""
    held_out, outputs = fitted.scored
    jobs = [task.job for task in fitted.healthy if task.kind == NETWORKS]
    data = inspector(predictor.target).report_data(outputs, held_out.examples.labels) | {
        "accuracy_by_size": np.array(held_out.metrics_by_size),
        "curves": np.array([_resampled(fitted.store.member(job).history) for job in jobs]),
        "history": _history(fitted),
    }
    data |= example_record(fitted.data, predictor)
    if folds := fitted.cross_validation:  # `evaluate`, `compare` and `monitor` use these.
        data |= {f"{OUT_OF_FOLD}{name}": values for name, values in folds.outputs.items()}
        data |= {
            "out_of_fold_rows": folds.held_out.rows,
            "out_of_fold_groups": np.asarray(folds.held_out.groups),
        }
    if fitted.data.source.train.groups is None:  # Otherwise the groups are subjects.
        data["duplicates"] = _duplicate_sets(fitted.data.source.train, fitted.data.folds.groups)
    if jobs and jobs[0].mean:  # Only a block of pixels has a mean.
        data["augmented_images"] = thumbnails(_augmented_images(jobs[0]))
    for name in predictor.schema.files[:1]:
        data |= _example_heat_maps(held_out.examples, predictor, name)
    if (validation := fitted.cross_validation) is None:
        return data | worst_mistakes(held_out.examples, outputs, predictor)

    examples, outputs = validation.held_out.examples, validation.outputs
    # `distill` needs these two.
    data["held_out_soft_labels"] = (
        inspector(predictor.target).soft_labels(outputs).astype(np.float32)
    )
    data["held_out_labels"] = examples.labels
    data |= column_arrays(fitted, validation)
    data |= worst_mistakes(examples, outputs, predictor, list(data.get("importance_column", ())))
    return data | learning_curve(fitted, validation)


def _duplicate_sets(examples: Split, groups: np.ndarray) -> np.ndarray:
    """Returns a text for each set of duplicates, which says where its examples are."""
    sets = [rows for rows in pd.Series(groups).groupby(groups).indices.values() if len(rows) > 1]
    return np.array([listed(map(examples.location, x)) for x in sets[:_MAX_DUPLICATE_SETS]], str)


def _example_heat_maps(examples: Split, predictor: Predictor, name: str) -> dict[str, np.ndarray]:
    """Returns heat maps of the file input `name`, for one example of each class."""
    first_rows = np.unique(predictor.target.strata(examples.labels), return_index=True)[1]
    shown = examples[np.sort(first_rows[:_MAX_HEAT_MAPS])]
    # In an occlusion map every cell costs a prediction, so many classes get coarser ones.
    grid_size = 5 if len(first_rows) <= 6 else 4 if len(first_rows) <= 20 else 3
    rows = shown.read_all()
    kind = file_input(predictor.schema)
    rows = rows.assign(**{name: array_cells(kind.resized(x, predictor.schema) for x in rows[name])})
    grids, features = heat_maps(predictor, rows, name, grid_size)
    outputs = predictor.predict_inputs(rows, features=features)
    table = inspector(predictor.target).out_of_fold_table(outputs, shown.labels)
    return {
        **{f"heat_{key}": x for key, x in shown_values(rows[name], predictor.schema).items()},
        "heat_names": np.array(shown.names, str),
        "heat_predicted": as_texts(table["predicted"]),
        "heat_labels": as_texts(table["label"]),
        "heat_maps": grids.astype(np.float32),
    }


def _history(fitted: FittedEnsemble) -> np.ndarray:
    """Returns the member, the epoch, the loss and the accuracy for each saved network's epochs."""
    jobs = (task.job for task in fitted.healthy if task.kind == NETWORKS and task.is_saved)
    rows = [
        (job.index, epoch, *metrics)
        for job in jobs
        for epoch, metrics in enumerate(fitted.store.member(job).history.tolist())
    ]
    return np.array(rows, np.float32).reshape(-1, 4)


def _resampled(history: np.ndarray) -> np.ndarray:
    """Returns epoch, loss and accuracy at a fixed number of points, each a mean of some epochs."""
    rows = np.column_stack([np.arange(1, len(history) + 1), history])
    edges = np.linspace(0, len(rows), _HISTORY_POINTS + 1).astype(int)
    bins = (rows[start : max(stop, start + 1)] for start, stop in itertools.pairwise(edges))
    return np.array([epochs.mean(axis=0) for epochs in bins], np.float32)


def _augmented_images(job: MemberJob) -> np.ndarray:
    sample = job.examples[:: max(len(job.examples) // _AUGMENTED_IMAGES, 1)]
    # Mixup blends the labels too, so it cannot make one wrong, and would only hide what can.
    augmentation = dataclasses.replace(job.recipe.augmentation, mixup=0.0)
    recipe = dataclasses.replace(job.recipe, augmentation=augmentation)
    inputs, *_ = next(iter(batch_stream(sample, job.mean, recipe, job.seed)))
    pixels = (inputs.numpy()[:_AUGMENTED_IMAGES] + job.mean) * 255
    return np.asarray(np.clip(np.rint(pixels), 0, 255), np.uint8)
