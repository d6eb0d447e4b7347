"""Plans the run of a folder, and trains, measures and stores it."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.sources import Source
from keras_ensembles.evaluation.subgroups import weak_groups
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.exports.formats import set_aside_exports
from keras_ensembles.fitting.baseline import baselines
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.members import train_members
from keras_ensembles.fitting.report_data import collect_report_data
from keras_ensembles.planning.draft import Draft
from keras_ensembles.planning.steps import make_draft
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.storage import folder, layout, resuming
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.storage.training_files import file_record


def plan_run(
    source: Source,
    asked: Settings,
    run_dir: Path,
    earlier: RunConfig | None,
    progress: ProgressCallback,
) -> tuple[Settings, Draft]:
    """Returns all that the run was asked for, and its draft. An `earlier` run is resumed."""
    if earlier is None:
        return asked, make_draft(source, asked, progress)
    asked = resuming.resumed_settings(run_dir, earlier, asked)
    draft = make_draft(source, asked, progress, earlier)
    resuming.check_same_examples(run_dir, earlier, draft.dataset)
    resuming.check_same_plan(run_dir, earlier.plan, draft.plan)
    return asked, draft


def fit_run(
    data: TrainingData,
    config: RunConfig,
    run_dir: Path,
    overwrite: bool,
    progress: ProgressCallback,
    started_at: float,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> Predictor:
    """Trains the missing members and writes the run. The caller holds the folder's lock."""
    is_replacing = overwrite and (run_dir / layout.CONFIG).exists()
    earlier = None if is_replacing else folder.earlier_config(run_dir)
    if earlier:
        config = dataclasses.replace(config, parent=earlier.parent)
    (destination := run_dir / layout.NEXT if is_replacing else run_dir).mkdir(exist_ok=True)
    with baselines(data, data.settings.seed) as baseline_metrics:
        tasks, config = train_members(
            data, destination, config, earlier, progress, started_at, callbacks
        )
        fitted = FittedEnsemble(data, tasks, MemberStore(destination))
        predictor = fitted.predictor()
        for function in predictor.functions:  # The report's data then need no trace of their own.
            function.compile()
        report_data = collect_report_data(fitted, predictor) | file_record(data.source.train)
        metrics = fitted.metrics() | baseline_metrics(fitted)
    scored, outputs = fitted.scored
    metrics["weak_groups"] = weak_groups(scored.examples, outputs, scored.groups, fitted.target)
    rules = config.fit_rules(fitted.target, config.rules)
    # An example from the training data's own source is taken to be in distribution.
    outputs = rules.apply(outputs | {"unfamiliar": np.zeros(len(scored.rows), bool)})
    metrics |= rules.metrics(outputs, scored.examples.labels, scored.groups, fitted.target.names)
    if (decided := rules.decided(outputs)) is not None:
        report_data["decided"] = decided
    if is_replacing or (earlier and _content(earlier) != _content(config)):
        set_aside_exports(run_dir)
    folder.save_result(
        destination, config, predictor, metrics, report_data, fitted.held_out_table()
    )
    if is_replacing:
        layout.replace_with_next(run_dir)
    return predictor


def _content(config: RunConfig) -> str:
    """Returns what an export depends on, of all that resuming can change."""
    return json.dumps([config.members, config.rules])
