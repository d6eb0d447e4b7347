"""Chooses members and epochs for `--time_limit`, from a short trial on the real workers."""

import dataclasses
import logging
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.ensemble.planning import plan_members
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.ensemble.recipes.resolve import ensemble_recipe
from keras_ensembles.execution.scheduler import NETWORKS, Task, Worker
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.execution.timing import Timing, one_per_network, time_network, timed_tasks

_log = logging.getLogger(__name__)

_LEAST_CLOSING_SECONDS = 5.0
_MOST_STRETCH = 3


def fit_to_time(
    settings: Settings, data: TrainingData, workers: Sequence[Worker], deadline: float
) -> dict[str, Any]:
    """The members, the epochs, and the other settings that the recipe changes to suit the limit."""
    core_seconds = len(workers) * (settings.seconds or 0)
    suited = ensemble_recipe(settings, data.summary.is_table).under_time_limit(
        data.summary, core_seconds
    )
    suited = {key: value for key, value in suited.items() if getattr(settings, key) is None}
    settings = dataclasses.replace(settings, **suited)
    tasks = plan_members(settings, data)
    planned, timing = [task for task in tasks if task.kind == NETWORKS], _trial(tasks, workers)
    available = deadline - time.monotonic() - timing.closing
    most_epochs, most_members = planned[0].job.recipe.epochs, len(planned)

    def epochs_for(members: int) -> int:
        per_member = available / math.ceil(members / len(workers))
        return int((per_member - timing.member) / timing.epoch)

    members = most_members
    if settings.members is None:
        # Training longer pays more than another member does, so members go first. Every fold
        # needs one, and every worker should have as many.
        fewest = min(
            math.ceil(max(data.folds.count, 2) / len(workers)) * len(workers), most_members
        )
        sizes = range(fewest, most_members + 1, len(workers))
        members = max((size for size in sizes if epochs_for(size) >= most_epochs), default=fewest)
    if epochs_for(members) < 1:
        _log.warning("%s is too short for this data. Training one epoch.", settings.time_limit)
    # Under strong augmentation, steps are what a network lacks, so spare time goes into them.
    most_epochs *= _MOST_STRETCH if planned[0].job.recipe.augmentation.trivial else 1
    return {"members": members, "epochs": min(max(epochs_for(members), 1), most_epochs), **suited}


def _trial(tasks: Sequence[Task], workers: Sequence[Worker]) -> Timing:
    """Seconds, with every worker busy. Where networks differ, they are those of the mean one."""
    solved = [task for task in tasks if task.kind != NETWORKS]
    kinds = {task.kind: task for task in solved if task.fold is not None}
    rounds = math.ceil(len(solved) / len(workers)) / max(math.ceil(len(kinds) / len(workers)), 1)
    with tempfile.TemporaryDirectory() as folder:
        store = MemberStore(Path(folder))
        timings = [time_network(task, store, workers) for task in one_per_network(tasks)]
        solving = rounds * timed_tasks(kinds.values(), store, workers)
    epoch, member, _ = np.mean(timings, axis=0)
    return Timing(epoch, member, max(timings[0].closing, _LEAST_CLOSING_SECONDS) + solving)
