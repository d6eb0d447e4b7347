"""`train`: from a data source to a finished run folder."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from keras_ensembles import files
from keras_ensembles.batches.views import member_views
from keras_ensembles.config.settings import Settings
from keras_ensembles.models.architectures import build_network
from keras_ensembles.models.ensemble import ENCODED, join
from keras_ensembles.models.heads import HEADS, Head
from keras_ensembles.predictor import Predictor
from keras_ensembles.runs import folder
from keras_ensembles.runs.baseline import forest_baseline
from keras_ensembles.runs.cross_fitting import cross_fit, held_out_answers
from keras_ensembles.runs.ensemble import Ensemble
from keras_ensembles.runs.evidence import collect_evidence
from keras_ensembles.runs.held_out import Answers, answer_metrics, on_test_split
from keras_ensembles.runs.members import healthy_members, train_members
from keras_ensembles.sources.opening import Source, open_dataset
from keras_ensembles.training.prepared import Prepared, prepare
from keras_ensembles.training.progress import ProgressCallback
from keras_ensembles.training.scheduler import Task
from keras_ensembles.training.store import MemberStore
from keras_ensembles.uncertainty.metrics import accuracy
from keras_ensembles.uncertainty.unfamiliarity import Unfamiliarity


def train(
    dataset: Source,
    run_dir: str | os.PathLike[str],
    *,
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Ensemble:
    """Trains the members that `run_dir` lacks, then scores and saves their ensemble.

    Args:
        dataset: A name or a path, as for `--dataset`, or a pair `(inputs, labels)`. Inputs are
            an array of images, a list of images of any sizes, a 2-D array or a data frame.
        run_dir: The run folder. The same call resumes it, and more `members` extend it.
        progress: Called with the share of the work done and a short text.
        **settings: Any other flag of the `train` command. `model` may also be a function
            `(input_shape, classes) -> keras.Model` of logits, or a list of names and functions.
    """
    started_at, run_dir = time.monotonic(), Path(run_dir)
    chosen = Settings.from_keywords(settings)
    files.check_writable(run_dir)
    data = prepare(open_dataset(dataset, chosen), chosen)
    with files.locked(run_dir), forest_baseline(data, chosen.seed) as forest_accuracy:
        tasks, config = train_members(dataset, data, chosen, run_dir, progress, started_at)
        store = MemberStore(run_dir)
        predictor, metrics, evidence = _assemble(data, tasks, store, HEADS[config["head"]])
        kept = [index for index in range(len(tasks)) if index not in metrics["diverged_members"]]
        metrics["forest_accuracy"] = forest_accuracy(kept)
        files.write_json(run_dir / folder.CONFIG, config)
        folder.save_result(run_dir, predictor, metrics, evidence)
    return Ensemble(predictor, *folder.read_records(run_dir))


def fit_predictor(dataset: Source, settings: Settings, scratch_dir: str) -> Predictor:
    """As `train`, for a caller that keeps the ensemble in memory and wants no files."""
    started_at, run_dir = time.monotonic(), Path(scratch_dir)
    data = prepare(open_dataset(dataset, settings), settings)
    tasks, config = train_members(dataset, data, settings, run_dir, None, started_at)
    return _assemble(data, tasks, MemberStore(run_dir), HEADS[config["head"]])[0]


def _assemble(
    data: Prepared, tasks: Sequence[Task], store: MemberStore, head: Head
) -> tuple[Predictor, dict[str, Any], dict[str, Any]]:
    """The predictor, the metrics and the report's evidence, from members in the store."""
    healthy = healthy_members(tasks, store)
    calibration = cross_fitted = extrapolated = None
    if data.folds.count:
        folds = cross_fit(data, healthy, store, head)
        held_out, calibration = folds.held_out, folds.calibration
        cross_fitted = accuracy(held_out.scores, held_out.examples.labels)
    if data.test:
        held_out = on_test_split(data, healthy, store, head)
        answers = Answers.of(held_out.scores, head, calibration)
    else:
        answers, extrapolated = held_out_answers(held_out, head), folds.extrapolated_accuracy

    states = [store.member(task.job) for task in healthy]
    model = _averaging_model(data, healthy, [state.arrays for state in states], head)
    unfamiliarity = Unfamiliarity.fit(data.train.inputs, data.encoder.statistics)
    names = data.source.class_names
    predictor = Predictor(model, names, head, data.encoder, calibration, unfamiliarity)
    metrics = {
        "method": "test_split" if data.test else "cross_fitting",
        **answer_metrics(answers, held_out.examples.labels, names),
        "member_accuracies": held_out.member_accuracies,
        "diverged_members": [task.job.index for task in tasks if task not in healthy],
        "cross_fitted_accuracy": cross_fitted,
        "extrapolated_accuracy": extrapolated,
        "training_seconds": round(sum(state.seconds for state in states), 1),
    }
    histories = [state.history for state in states]
    evidence = collect_evidence(held_out, answers.scores, histories, healthy[0].job, data.encoder)
    return predictor, metrics, evidence


def _averaging_model(
    data: Prepared, tasks: Sequence[Task], weights: Sequence[list[Any]], head: Head
) -> keras.Model:
    members = [build_network(task.job.network) for task in tasks]
    for member, arrays in zip(members, weights, strict=True):
        member.set_weights(arrays)
    job = tasks[0].job
    inputs, encoded = data.encoder.layers()
    encoded = keras.layers.Identity(name=ENCODED)(encoded)
    views = member_views(encoded, job.network.input_shape, job.mean, job.recipe.mirrored_view)
    return join(inputs, views, members, head)
