"""Scores a saved ensemble on labelled data."""

import dataclasses
import logging
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.grouping import find_groups
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.sources import Source, recorded_source
from keras_ensembles.errors import InputError
from keras_ensembles.evaluation.mistakes import worst_mistakes
from keras_ensembles.evaluation.outlines import outline_metrics, outlined_pictures
from keras_ensembles.evaluation.subgroups import column_values, metrics_by_value, weak_groups
from keras_ensembles.prediction.drift import DriftDetector
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.regions import patch_encoder
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.label_sets import padded, widened_for
from keras_ensembles.targets.metric_types import Metrics, named, numbers
from keras_ensembles.targets.outputs import OUT_OF_FOLD, Outputs, ReportData
from keras_ensembles.targets.rules import RuleOptions, Rules
from keras_ensembles.targets.target import Target
from keras_ensembles.targets.training_labels import as_trained_on

_log = logging.getLogger(__name__)

_MAX_LISTED = 5


class PageData(NamedTuple):
    """What the page of an evaluation shows, besides the metrics."""

    title: str
    data: ReportData


def evaluate_run(
    run: Run,
    source: Source | None,
    options: RuleOptions,
    by: str | None,
    reading: Mapping[str, object],
) -> tuple[Metrics, PageData | None]:
    """Scores a run. Its own data is scored on its test split, or else out of fold.

    Args:
        run: The run.
        source: The labelled data, or None for the run's own.
        options: The decision rules to score.
        by: A column for whose values the metrics are also wanted.
        reading: The settings by which to read the data.
    """
    own_source, rules = run.config.dataset, run.rules(options)
    is_own_data = source is None or (
        own_source is not None and own_source == recorded_source(source)
    )
    if is_own_data and (own_source is None or run.metrics["method"] == "cross_fitting"):
        if by or any(option is not None for option in options):
            return run.metrics | _out_of_fold(run, run.own_settings(reading), rules, by), None
        if source is None:
            return run.metrics, None
    source = own_source if is_own_data else source
    assert source is not None
    settings = run.own_settings(reading) if is_own_data else run.settings(reading)
    metrics, data = _evaluate(run, source, settings, is_own_data, rules, by)
    title = Path(source).name if isinstance(source, str | os.PathLike) else "other data"
    return metrics, PageData(title, data) if data else None


def _evaluate(
    run: Run, source: Source, settings: Settings, is_own_data: bool, rules: Rules, by: str | None
) -> tuple[Metrics, ReportData]:
    """Scores the source's test split or, without one, all of it, less any training examples."""
    predictor, run_metrics = run.predictor, run.metrics
    dataset = open_dataset(source, settings, predictor.schema)
    target = widened_for(predictor.target, dataset, dataset.splits[-1])
    split = dataclasses.replace(dataset.splits[-1], labels=target.read(dataset, dataset.splits[-1]))
    if is_own_data and dataset.test and not dataset.published:
        training_set = as_trained_on(dataset, target, settings)
        split = _test_split_without_leaks(training_set, predictor)
    if by:
        column_values(split, by)  # This shows a mistake before the slow encoding.
    rows = split.read_all()
    features = predictor.preprocessor.encode(rows, use_cache=True)

    seen = predictor.was_trained_on(rows, features) & (not dataset.published)
    metrics = _report_training_examples(split, np.flatnonzero(seen).tolist())
    if seen.all():
        _log.warning("So the metrics are the run's own.")
        return run_metrics | metrics | {"accuracy_on_new": None, "shifted": None}, {}

    split, rows, features = split[np.flatnonzero(~seen)], rows[~seen], take_rows(features, ~seen)
    outputs = rules.apply(predictor.predict_inputs(rows, features=features))
    drift = DriftDetector(predictor)
    drift.add(rows, features, outputs)
    differences, outputs = drift.differences(), padded(outputs, target)
    if unknown := list(target.names[len(predictor.target.names) :]):
        _log.warning("The run does not know %s, so those count as mistakes.", listed(unknown))
        metrics["unknown_classes"] = unknown
    member_metrics = [
        target.score(x, split.labels) for x in outputs["member_scores"].swapaxes(0, 1)
    ]
    metrics |= _metrics(target, rules, by, split, outputs, split.groups) | {
        "weak_groups": weak_groups(split, outputs, split.groups, target),
        "target": target.kind,
        "method": "test_split" if dataset.test else "other_data",
        **named({f"member_{target.metric_plural}": member_metrics}),
        "shifted": None if differences is None else bool(differences),
        "differences": differences or [],
        "run_estimate": run_metrics[target.metric],
    }
    # Two independent estimates differ by chance by the root of the sum of their squared margins.
    margin = math.hypot(
        *(np.ptp(numbers(x, f"{target.metric}_interval")) / 2 for x in (metrics, run_metrics))
    )
    shortfall = target.sign * (run_metrics[target.metric] - metrics[target.metric])
    metrics["contradicts_estimate"] = bool(shortfall > margin)
    metrics["accuracy_on_new"] = metrics.get("accuracy")
    page_data = inspector(target).report_data(outputs, split.labels) | worst_mistakes(
        split, outputs, dataclasses.replace(predictor, target=target)
    )
    if (decided := rules.decided(outputs)) is not None:
        page_data["decided"] = decided
    if encoder := patch_encoder(predictor.preprocessor):
        metrics |= outline_metrics(encoder, split, rows, features, outputs)
        page_data |= outlined_pictures(encoder, split, rows, features, outputs)
    return metrics, page_data


def _out_of_fold(run: Run, settings: Settings, rules: Rules, by: str | None) -> Metrics:
    """Scores the rules, and the values of the column `by`, on a run's out-of-fold predictions."""
    predictor, stored, source = run.predictor, run.report_data(), run.config.dataset
    outputs = {
        k.removeprefix(OUT_OF_FOLD): x for k, x in stored.items() if k.startswith(OUT_OF_FOLD)
    }
    if not outputs or run.metrics["method"] != "cross_fitting" or (by and source is None):
        raise InputError("This run holds too little for that. Pass other labelled data to score.")
    target, labels = predictor.target, stored["held_out_labels"]
    split = Split(labels, read=lambda rows: pd.DataFrame())
    if by and source is not None:
        dataset = open_dataset(source, settings, predictor.schema)
        train = as_trained_on(dataset, target, settings).train
        rows = stored["out_of_fold_rows"]
        if rows.max() >= len(train.labels) or not np.allclose(train.labels[rows], labels):
            raise InputError(f"{dataset.name} has changed since the run was trained. Train again.")
        split = train[rows]
    # A training example is in distribution, by definition.
    outputs = rules.apply(outputs | {"unfamiliar": np.zeros(len(labels), bool)})
    metrics = _metrics(target, rules, by, split, outputs, stored["out_of_fold_groups"])
    return named({k: x for k, x in metrics.items() if k != f"{target.metric}_interval"})


def _metrics(
    target: Target,
    rules: Rules,
    by: str | None,
    split: Split,
    outputs: Outputs,
    groups: np.ndarray | None,
) -> Metrics:
    def score(outputs: Outputs, labels: np.ndarray, groups: np.ndarray | None) -> Metrics:
        own = target.metrics(outputs, labels, groups)
        return own | rules.metrics(outputs, labels, groups, target.names)

    metrics = score(outputs, split.labels, groups)
    if by:
        metrics |= {"by_column": by, "by": metrics_by_value(split, by, outputs, groups, score)}
    return metrics


def _report_training_examples(split: Split, rows: list[int]) -> Metrics:
    """Warns that these rows were trained on, and returns their entries in the metrics."""
    if rows:
        places = ", ".join(map(split.location, rows[:_MAX_LISTED]))
        _log.warning(
            "%d of these %d examples were in the training data, and are left out: %s.",
            len(rows),
            len(split.labels),
            f"{places}, …" if len(rows) > _MAX_LISTED else places,
        )
    return {"examples_in_training": len(rows), "trained_on": list(map(split.name, rows))}


def _test_split_without_leaks(dataset: Dataset, predictor: Predictor) -> Split:
    """Returns the run's own test split without the near-duplicates of training examples."""
    assert dataset.test
    frames = [predictor.preprocessor.canonical_inputs(x.read_all()) for x in dataset.splits]
    strata = np.hstack([predictor.target.strata(split.labels) for split in dataset.splits])
    rows = find_groups(dataset, frames, strata).unseen_test_rows
    return dataset.test[rows] if len(rows) else dataset.test
