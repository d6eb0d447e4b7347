"""Scores a saved ensemble on labelled data."""

import dataclasses
import logging
import math
from typing import Any

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.data.folds import find_groups
from keras_ensembles.data.opening import Source, open_dataset
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import with_labels, with_subset
from keras_ensembles.inspection.drift import DriftDetector
from keras_ensembles.inspection.report_data import worst_mistakes

_log = logging.getLogger(__name__)


def evaluate(
    predictor: Predictor, own: dict[str, Any], source: Source, settings: Settings, own_data: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metrics and the page's evidence. `own` are the run's metrics."""
    dataset, target = open_dataset(source, settings, predictor.schema), predictor.target
    split = dataclasses.replace(dataset.splits[-1], labels=target.read(dataset, dataset.splits[-1]))
    if own_data and dataset.test and not dataset.published:
        split = _without_leaks(
            with_subset(with_labels(dataset, target), target, settings), predictor
        )
    encoded = predictor.encoder.encode(raw := split.read_all())
    seen = predictor.known.includes(raw, encoded, predictor.encoder)
    if dataset.published or not (predictor.known.are_distinct or (own_data and not dataset.test)):
        seen &= False
    names = [split.name(row) for row in np.flatnonzero(seen).tolist()]
    found: dict[str, Any] = {"examples_in_training": len(names), "trained_on": names}
    if names:
        places = ", ".join(split.place(row) for row in np.flatnonzero(seen)[:5].tolist())
        message = "%d of these %d examples were in the training data, and are left out: %s."
        _log.warning(message, len(names), len(seen), places + ", …" * (len(names) > 5))
    if seen.all():
        _log.warning("So the figures are the run's own.")
        return own | found | {"accuracy_on_new": None, "shifted": None}, {}
    split, encoded = split[np.flatnonzero(~seen)], encoded[~seen]
    outputs, batch = (
        predictor.predict_inputs(raw := raw[~seen], encoded=encoded),
        DriftDetector(predictor),
    )
    batch.add(raw, encoded, outputs)
    differences, members = batch.differences(), outputs["member_scores"].swapaxes(0, 1)
    found |= target.metrics(outputs, split.labels, split.groups) | {
        "target": target.kind,
        "method": "test_split" if dataset.test else "other_data",
        f"member_{target.metric_plural}": [
            target.score(scores, split.labels) for scores in members
        ],
        "shifted": None if differences is None else bool(differences),
        "differences": differences or [],
        "run_estimate": own[target.metric],
    }
    (low, high), (own_low, own_high) = (x[f"{target.metric}_interval"] for x in (found, own))
    # Two estimates differ by chance by the root of their squared margins.
    margin = math.hypot(high - low, own_high - own_low) / 2
    found["contradicts_estimate"] = abs(found[target.metric] - own[target.metric]) > margin
    found["accuracy_on_new"] = found.get("accuracy")
    return found, target.report_data(outputs, split.labels) | worst_mistakes(
        split, outputs, predictor
    )


def _without_leaks(dataset: Dataset, predictor: Predictor) -> Split:
    """The run's own test split, which loses its copies of training examples again."""
    assert dataset.test
    raws = [dataset.train.read_all(), dataset.test.read_all()]
    strata = np.hstack([predictor.target.strata(split.labels) for split in dataset.splits])
    fresh = find_groups(dataset, raws, list(map(predictor.encoder.pictures, raws)), strata).fresh
    return dataset.test[fresh] if len(fresh) else dataset.test
