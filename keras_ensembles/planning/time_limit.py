"""Chooses the members and epochs for `--time_limit`, from a short trial on the real workers."""

import dataclasses
import logging
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from keras_ensembles.config.plan import TimeLimitChoice
from keras_ensembles.config.settings import Settings
from keras_ensembles.execution.scheduler import NETWORKS, Task, Worker
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.execution.timing import Timing, one_per_network, time_network, timed_tasks
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.planning.training_data import TrainingData

_log = logging.getLogger(__name__)

_MIN_OVERHEAD_SECONDS = 5.0  # At least this long is left for scoring and saving.
_MAX_EPOCH_FACTOR = 3  # Spare time may multiply the recipe's epochs by up to this.


def fit_to_time(
    settings: Settings, data: TrainingData, workers: Sequence[Worker], deadline: float
) -> TimeLimitChoice:
    """Returns `members`, `epochs`, and any other settings that the recipe adapts to the limit."""
    core_seconds = len(workers) * (settings.seconds or 0)
    adapted = _still_open(data.recipe.settings_for_time_limit(data.summary, core_seconds), settings)
    settings = dataclasses.replace(settings, **adapted)
    tasks = plan_members(settings, data)
    networks = [task for task in tasks if task.kind == NETWORKS and task.is_saved]
    timing = _trial(tasks, workers)
    available = deadline - time.monotonic() - timing.run_overhead
    if data.folds.is_forward:
        available /= 2  # Each network is trained a second time, for its period.
    recipe = networks[0].job.recipe

    def affordable_epochs(members: int) -> int:
        seconds_per_member = available / math.ceil(members / len(workers))
        return int((seconds_per_member - timing.member) / timing.epoch)

    members = len(networks)
    if settings.members is None:
        # More epochs gain more than another member does, so members are cut first. Every fold
        # needs one, and every worker should have equally many.
        rounds = math.ceil(max(data.folds.count, 2) / len(workers))
        min_members = min(rounds * len(workers), len(networks))
        sizes = range(min_members, len(networks) + 1, len(workers))
        affordable = (size for size in sizes if affordable_epochs(size) >= recipe.epochs)
        members = max(affordable, default=min_members)
    if affordable_epochs(members) < 1:
        _log.warning("%s is too short for this data. Training one epoch.", settings.time_limit)
    # Under strong augmentation a network keeps improving, so spare time goes into more epochs.
    max_epochs = recipe.epochs * (_MAX_EPOCH_FACTOR if recipe.augmentation.trivial else 1)
    epochs = min(max(affordable_epochs(members), 1), max_epochs)
    return {"members": members, "epochs": epochs, **adapted}


def with_choice(settings: Settings, choice: TimeLimitChoice) -> Settings:
    """Returns the settings with the time limit replaced by what was chosen for it."""
    return dataclasses.replace(settings, time_limit=None, **_still_open(choice, settings))


def _still_open(choice: TimeLimitChoice, settings: Settings) -> TimeLimitChoice:
    unset = {key: value for key, value in choice.items() if getattr(settings, key) is None}
    return cast(TimeLimitChoice, unset)


def _trial(tasks: Sequence[Task], workers: Sequence[Worker]) -> Timing:
    """Times the members with every worker busy. Different networks are averaged."""
    probes = [task for task in tasks if task.kind != NETWORKS]
    one_per_kind = {task.kind: task for task in probes if task.fold is not None}
    trial_rounds = max(math.ceil(len(one_per_kind) / len(workers)), 1)
    real_rounds = math.ceil(len(probes) / len(workers))
    with tempfile.TemporaryDirectory() as folder:
        store = MemberStore(Path(folder))
        timings = [time_network(task, store, workers) for task in one_per_network(tasks)]
        trial_seconds = timed_tasks(one_per_kind.values(), store, workers)
    probe_seconds = real_rounds / trial_rounds * trial_seconds
    epoch, member, _ = np.mean(timings, axis=0)
    return Timing(
        epoch, member, max(timings[0].run_overhead, _MIN_OVERHEAD_SECONDS) + probe_seconds
    )
