"""Chooses members and epochs for `--time_limit`, from a short trial on the real workers."""

import logging
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.training.planning import plan_members
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import NETWORKS, Task, Worker
from keras_ensembles.training.store import MemberStore
from keras_ensembles.training.timing import Timing, one_per_network, time_network, timed_tasks

_log = logging.getLogger(__name__)

_LEAST_CLOSING_SECONDS = 5.0


def fit_to_time(
    settings: Settings, data: Prepared, workers: Sequence[Worker], deadline: float
) -> tuple[int, int]:
    """Returns the members and the epochs. Neither exceeds what the recipe would use."""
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
    return members, min(max(epochs_for(members), 1), most_epochs)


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
