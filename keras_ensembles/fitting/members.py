"""Trains whichever members the settings ask for and a run folder's store lacks."""

import dataclasses
import functools
import hashlib
import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles import files
from keras_ensembles.config import machine
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.opening import Source, source_path
from keras_ensembles.encoders.backbones.sources import recorded_backbones
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.pools import open_workers
from keras_ensembles.execution.scheduler import NETWORKS, ProgressTracker, Task, Update, run_tasks
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.callbacks import epoch_reporter
from keras_ensembles.planning.recipes.resolve import (
    resolve_ensemble,
    resolve_workers,
    symmetry_note,
)
from keras_ensembles.planning.tasks import largest_step, plan_members
from keras_ensembles.planning.time_limit import fit_to_time
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.storage import folder, layout
from keras_ensembles.storage.resuming import check_same_run

_log = logging.getLogger(__name__)

_UNRECORDED_SETTINGS = ("model", "workers", "ray_address")
_PROBE_WORK = 0.05  # For the progress bar, a probe counts as this share of a network.


def train_members(
    source: Source,
    data: TrainingData,
    settings: Settings,
    run_dir: Path,
    progress: ProgressCallback | None,
    started_at: float = 0.0,
    is_disposable: bool = False,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> tuple[list[Task], dict[str, Any]]:
    """Fills the member store. The caller holds the folder's lock.

    Args:
        source: Where the data came from, for the config.
        data: The prepared data.
        settings: The settings, with the recipe decided.
        run_dir: The folder that holds the store.
        progress: A progress callback.
        started_at: The moment on the monotonic clock from which a time limit counts.
        is_disposable: Whether members in the folder that do not fit the settings are deleted,
            rather than being a reason to refuse.
        callbacks: Keras callbacks, which see the epochs of every network, even a stored one.

    Returns:
        Every member's task, and the run's config.
    """
    earlier = None if is_disposable else folder.earlier_config(run_dir)
    choice = earlier.get("time_limit_choice") if earlier and settings.seconds else None
    adapted, tasks = settings, plan_members(settings, data)
    worker_settings = resolve_workers(settings, data.summary)
    max_workers = sum(task.is_saved for task in tasks)
    with open_workers(
        worker_settings, max_workers, functools.partial(largest_step, tasks)
    ) as workers:
        if settings.seconds and earlier is None:
            choice = fit_to_time(settings, data, workers, started_at + settings.seconds)
            flags = (f"--{key}={','.join(np.array(x, str).flat)}" for key, x in choice.items())
            _log.info(
                "For %s: --recipe=%s %s.", settings.time_limit, settings.recipe, " ".join(flags)
            )
        if choice:
            unset = {key: value for key, value in choice.items() if getattr(settings, key) is None}
            adapted = dataclasses.replace(settings, time_limit=None, **unset)
            tasks = plan_members(adapted, data)
        config = _config(source, data, settings, adapted, tasks)
        config["time_limit_choice"] = choice
        if earlier is not None:
            check_same_run(run_dir, earlier, config)
        else:
            files.write_json(run_dir / layout.CONFIG, config)

        store = MemberStore(run_dir)
        if is_disposable:
            store.keep_only(task.job for task in tasks)
        missing = [task for task in tasks if not task.is_done(store)]
        _announce(config["identity"], adapted, tasks, missing)
        tracker = ProgressTracker(len(missing), progress, sum(map(_work, missing)), _work)
        failures = []
        watched = _saved_networks(tasks) if callbacks else []
        epochs, has_accuracy = tasks[0].job.recipe.epochs, data.target.has_probabilities

        def on_update(update: Update) -> None:
            tracker(update)
            job = update.task.job
            if update.error:
                failures.append(f"Member {job.index} failed: {update.error}.")
            elif update.task in watched:
                history = store.member(job).history if update.history is None else update.history
                report_epochs(job.index, history)

        with epoch_reporter(callbacks, len(watched), epochs, has_accuracy) as report_epochs:
            for job in (task.job for task in watched if task not in missing):
                report_epochs(job.index, store.member(job).history)
            run_tasks(iter(missing), store, workers, on_update)
    if failures:
        raise TrainingError(f"{failures[0][:500]} Finished members are kept for the next try.")
    return tasks, config


def _saved_networks(tasks: list[Task]) -> list[Task]:
    return [task for task in tasks if task.kind == NETWORKS and task.is_saved]


def _work(task: Task) -> float:
    return 1.0 if task.kind == NETWORKS else _PROBE_WORK


def _config(
    source: Source, data: TrainingData, settings: Settings, adapted: Settings, tasks: list[Task]
) -> dict[str, Any]:
    """Returns the content of `config.json`. `adapted` has the choices for a time limit too."""
    job, path = tasks[0].job, source_path(source)
    networks = _saved_networks(tasks)
    # A user's own architecture is named by a hash, which is known only once it has a member.
    model_names = [
        model
        if isinstance(model, str)
        else f"custom-{_short_hash(str(networks[index].job.member))}"
        for index, model in enumerate(resolve_ensemble(adapted, data.summary).models)
        if isinstance(model, str) or index < len(networks)
    ]
    if data.pretrained_network:
        model_names = [f"fine-tuned {data.preprocessor.blocks[0].source}"]
    recorded = {k: v for k, v in vars(settings).items() if k not in _UNRECORDED_SETTINGS}
    return data.get_config() | {
        "class_names": data.target.names,
        "dataset": os.path.abspath(path) if path else source if isinstance(source, str) else None,
        "settings": recorded | {"backbone": recorded_backbones(settings)},
        "identity": {
            "recipe": settings.recipe,
            "model": model_names,
            "seed": settings.seed,
            "precision": job.precision,
            "folds": data.folds.count,
            "examples": len(data.train),
            "optional_inputs": data.recipe.optional_inputs(data.source.schema) or None,
            "input_shape": data.train.shape,
            "data": data.train.fingerprint,
            "time_limit": settings.seconds,
            **dataclasses.asdict(job.recipe),
            "fold_assignment": data.folds.fingerprint,
            "solved": list(dict.fromkeys(t.kind for t in tasks if t.kind != NETWORKS)) or None,
            "groups": settings.group_column or settings.group_pattern,
            "backbones": data.preprocessor.pretrained_models,
            "reads_names": any(block.class_names for block in data.preprocessor.blocks) or None,
        },
        "members": _short_hash(" ".join(task.job.key for task in tasks)),
    }


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _announce_device(settings: Settings) -> None:
    if settings.ray_address:
        _log.info("Training runs on the Ray cluster at %s.", settings.ray_address)
    elif gpus := tf.config.list_physical_devices("GPU"):
        _log.info("Training runs on %d of this machine's GPUs.", len(gpus))
    else:
        _log.info("Training runs on %d of the processor's cores.", machine.core_count())
        if shutil.which("nvidia-smi"):
            _log.warning(
                "An NVIDIA driver is installed, but TensorFlow finds no GPU that it can use. On "
                'Linux, pip install ".[gpu]" brings its CUDA libraries.'
            )


def _announce(
    identity: dict[str, Any], settings: Settings, tasks: list[Task], missing: list[Task]
) -> None:
    """Tells the user what is about to be trained."""
    members, training = [], f"{identity['recipe']} recipe"
    if networks := len(_saved_networks(tasks)):
        members.append(f"{networks} × {', '.join(identity['model'])}")
        training += f", {identity['epochs']} epochs, {identity['precision']}"
    if probes := len(identity["solved"] or ()):
        members.append("1 probe" if probes == 1 else f"{probes} linear or kernel probes")
    message = f"{' and '.join(members)} on {identity['examples']} examples: {training}."
    if stored := sum(task.is_saved and task not in missing for task in tasks):
        message += f" {stored} are already stored."
    _log.info(message)
    _announce_device(settings)
    if note := symmetry_note(settings, tasks[0].job.recipe):
        _log.info(note)
    if identity["folds"] and settings.recipe == "paper":
        _log.info(
            "Each member skips one of %d folds, unlike the paper's. With a test split, --folds=0 "
            "trains every member on all examples.",
            identity["folds"],
        )
