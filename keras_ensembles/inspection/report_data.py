"""What the report shows, kept with the run so that the report needs no data set."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keras_ensembles.data.examples import Split
from keras_ensembles.data.images.resizing import resize_images
from keras_ensembles.data.overview import format_number
from keras_ensembles.data.tables.rows import select_columns
from keras_ensembles.ensemble.fitted_ensemble import FittedEnsemble
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.execution.scheduler import NETWORKS
from keras_ensembles.inspection.fold_studies import learning_curve, out_of_fold_importance
from keras_ensembles.inspection.heat_maps import heat_map
from keras_ensembles.members.batches.stream import batch_stream
from keras_ensembles.members.member import MemberJob
from keras_ensembles.targets.target import Outputs

_MISTAKES = 24
_AUGMENTED = 24
_MOST_HEAT_MAPS = 120
_SHOWN_COLUMNS = 6
_CURVE_POINTS = 200
_THUMBNAIL_SIDE = 168


def collect_report_data(fitted: FittedEnsemble, predictor: Predictor) -> dict[str, Any]:
    (held_out, outputs), folds = fitted.scored, fitted.folds
    jobs = [task.job for task in fitted.healthy if task.kind == NETWORKS]
    evidence = predictor.target.report_data(outputs, held_out.examples.labels) | {
        "accuracy_by_size": np.array(held_out.figures_by_size),
        "curves": np.array([_thinned(fitted.store.member(job).history) for job in jobs]),
    }
    if jobs and jobs[0].mean:  # Only pixels have one.
        evidence["augmented_images"] = _thumbnails(_augmented(jobs[0]))
    evidence |= example_heat_maps(held_out.examples, predictor)
    if folds is None:
        return evidence | worst_mistakes(held_out.examples, outputs, predictor)
    evidence |= {  # For `distill`.
        "held_out_lessons": predictor.target.soft_labels(folds.outputs).astype(np.float32),
        "held_out_labels": folds.held_out.examples.labels,
    }
    if (importance := out_of_fold_importance(fitted, folds)) is not None:
        evidence |= {f"importance_{key}": np.array(importance[key].tolist()) for key in importance}
    columns = evidence.get("importance_column", ())
    evidence |= worst_mistakes(folds.held_out.examples, folds.outputs, predictor, list(columns))
    return evidence | learning_curve(fitted, folds)


def worst_mistakes(
    examples: Split, outputs: Outputs, predictor: Predictor, columns: Sequence[str] = ()
) -> dict[str, Any]:
    """The worst mistakes, as pictures or as rows with these `columns` first."""
    target, labels = predictor.target, examples.labels
    wrong = np.flatnonzero(
        (target.predicted_labels(outputs) != labels).reshape(len(labels), -1).any(axis=1)
    )
    rows = wrong[np.argsort(-target.per_example_loss(outputs, labels)[wrong], kind="stable")][
        :_MISTAKES
    ]
    read = np.union1d(rows, [0])  # Ascending, and never none.
    raw, order = examples.read(read), np.searchsorted(read, rows)
    review = target.out_of_fold_table(outputs, labels).iloc[rows]
    evidence = {
        "mistake_names": np.array([examples.name(row) for row in rows], str),
        "mistake_labels": _texts(review["label"]),
        "mistake_predicted": _texts(review["predicted"]),
    }
    if "confidence" in review:
        evidence["mistake_confidence"] = review["confidence"].to_numpy()
    if predictor.schema.shape:
        return evidence | {"mistake_images": _thumbnails(raw[order])}
    typed = raw.iloc[order] if examples.given is None else examples.given.iloc[rows]
    typed = select_columns(typed, (columns or predictor.schema.names())[:_SHOWN_COLUMNS]).to_dict(
        "records"
    )
    cells = ("; ".join(f"{name} = {str(cell)[:40]}" for name, cell in row.items()) for row in typed)
    places = map(examples.place, rows.tolist())
    return evidence | {"mistake_rows": np.array(list(map("{}: {}".format, places, cells)), str)}


def _texts(values: Iterable[Any]) -> np.ndarray:
    return np.array([format_number(x, 6) if isinstance(x, float) else x for x in values], str)


def example_heat_maps(examples: Split, predictor: Predictor) -> dict[str, Any]:
    """For one example of each class. A table has none."""
    if (shape := predictor.schema.shape) is None:
        return {}
    firsts = np.unique(predictor.target.strata(examples.labels), return_index=True)[1]
    shown = examples[np.sort(firsts[:_MOST_HEAT_MAPS])]
    cells = 5 if len(firsts) <= 6 else 4 if len(firsts) <= 20 else 3  # Each costs predictions.
    images = resize_images(shown.read_all(), shape)
    review = predictor.target.out_of_fold_table(predictor.predict_inputs(images), shown.labels)
    return {
        "heat_images": images,
        "heat_names": np.array(shown.names, str),
        "heat_predicted": _texts(review["predicted"]),
        "heat_labels": _texts(review["label"]),
        "heat_maps": np.stack([heat_map(predictor, image, cells) for image in images]),
    }


def _thinned(history: np.ndarray) -> np.ndarray:
    """Epoch, loss and accuracy at a fixed number of points, averaged over the epochs between."""
    rows = np.column_stack([np.arange(1, len(history) + 1), history])
    edges = np.linspace(0, len(rows), _CURVE_POINTS + 1).astype(int)
    spans = (rows[start : max(stop, start + 1)] for start, stop in itertools.pairwise(edges))
    return np.array([span.mean(axis=0) for span in spans], np.float32)


def _augmented(job: MemberJob) -> np.ndarray:
    sample = job.examples[:: max(len(job.examples) // _AUGMENTED, 1)]
    # Mixup blends the labels too, so it cannot make one wrong, and would only hide what can.
    unmixed = dataclasses.replace(job.recipe.augmentation, mixup=0.0)
    recipe = dataclasses.replace(job.recipe, augmentation=unmixed)
    inputs, *_ = next(iter(batch_stream(sample, job.mean, recipe, job.seed)))
    pixels = (inputs.numpy()[:_AUGMENTED] + job.mean) * 255
    return np.asarray(np.clip(np.rint(pixels), 0, 255), np.uint8)


def _thumbnails(images: np.ndarray) -> np.ndarray:
    if not len(images) or max(images.shape[1:3]) <= _THUMBNAIL_SIDE:
        return images
    return resize_images(images, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE, images.shape[-1]))
