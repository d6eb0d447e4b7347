"""Trains whichever members the settings ask for and a run folder's store lacks."""

import functools
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config import machine
from keras_ensembles.config.plan import value_of
from keras_ensembles.config.settings import ProgressCallback, Settings, no_progress
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.pools import open_workers
from keras_ensembles.execution.scheduler import NETWORKS, ProgressTracker, Task, Update, run_tasks
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.callbacks import epoch_reporter
from keras_ensembles.fitting.configs import saved_networks, with_members
from keras_ensembles.planning.recipes.resolve import (
    resolve_workers,
    symmetry_note,
)
from keras_ensembles.planning.tasks import largest_step, plan_members
from keras_ensembles.planning.time_limit import fit_to_time, with_choice
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.storage import folder
from keras_ensembles.storage.resuming import check_same_run
from keras_ensembles.storage.run_config import RunConfig

_log = logging.getLogger(__name__)

_PROBE_WORK = 0.05  # For the progress bar, a probe counts as this share of a network.


def train_members(
    data: TrainingData,
    run_dir: Path,
    config: RunConfig,
    earlier: RunConfig | None = None,
    progress: ProgressCallback = no_progress,
    started_at: float = 0.0,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> tuple[list[Task], RunConfig]:
    """Fills the member store. The caller holds the folder's lock.

    Args:
        data: The prepared data.
        run_dir: The folder that holds the store.
        config: The run's config, as far as the data decide it.
        earlier: The config of the run that is resumed. Without one, members in the folder that do
            not fit the plan are deleted.
        progress: A progress callback.
        started_at: The moment on the monotonic clock from which a time limit counts.
        callbacks: Keras callbacks, which see the epochs of every network, even a stored one.

    Returns:
        Every member's task, and the complete config.
    """
    settings, tasks = data.settings, plan_members(data.settings, data)
    choice = earlier.time_limit_choice if earlier and settings.seconds else None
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
            settings = with_choice(settings, choice)
            tasks = plan_members(settings, data)
        config = with_members(config, data, settings, tasks, choice)
        if earlier is not None:
            check_same_run(run_dir, earlier, config)
        else:
            folder.write_config(run_dir, config)

        store = MemberStore(run_dir)
        if earlier is None:
            store.keep_only(task.job for task in tasks)
        missing = [task for task in tasks if not task.is_done(store)]
        _announce(config, settings, tasks, missing)
        tracker = ProgressTracker(len(missing), progress, sum(map(_work, missing)), _work)
        failures = []
        watched = saved_networks(tasks) if callbacks else []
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


def _work(task: Task) -> float:
    return 1.0 if task.kind == NETWORKS else _PROBE_WORK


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
    config: RunConfig, settings: Settings, tasks: list[Task], missing: list[Task]
) -> None:
    """Tells the user what is about to be trained."""
    plan, members, training = config.plan, [], f"{config.recipe} recipe"
    if networks := len(saved_networks(tasks)):
        members.append(f"{networks} × {plan.model}")
        training += f", {plan.epochs} epochs, {tasks[0].job.precision}"
    if probes := len(value_of(plan.probes) or ()):
        members.append("1 probe" if probes == 1 else f"{probes} linear or kernel probes")
    message = f"{' and '.join(members)} on {config.identity['examples']} examples: {training}."
    if stored := sum(task.is_saved and task not in missing for task in tasks):
        message += f" {stored} are already stored."
    _log.info(message)
    _announce_device(settings)
    if note := symmetry_note(settings, tasks[0].job.recipe):
        _log.info(note)
    if value_of(plan.folds) and settings.recipe == "paper":
        _log.info(
            "Each member skips one of %d folds, unlike the paper's. With a test split, --folds=0 "
            "trains every member on all examples.",
            value_of(plan.folds),
        )
