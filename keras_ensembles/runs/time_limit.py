"""Chooses members and epochs for `--time_limit`, from a short trial on the real workers."""

import dataclasses
import logging
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import TrainingError
from keras_ensembles.training.planning import plan_members
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import NETWORKS, Task, Update, Worker, run_tasks
from keras_ensembles.training.store import MemberStore

_log = logging.getLogger(__name__)

_TRIAL_SECONDS = 3.0
_TRIAL_SCORED = 256
_LEAST_CLOSING_SECONDS = 5.0
_MEMBER_SECONDS = 0.4  # Building, storing and assembling one member.


class Timing(NamedTuple):
    epoch: float
    scoring: float  # Of one member.
    closing: float  # Assembling, saving and reporting, with the start-up before our clock.


def fit_to_time(
    settings: Settings, data: Prepared, workers: Sequence[Worker], deadline: float
) -> tuple[int, int]:
    """Returns the members and the epochs. Neither exceeds what the recipe would use."""
    planned = [task for task in plan_members(settings, data) if task.kind == NETWORKS]
    timing = _trial(planned[0], workers)
    available = deadline - time.monotonic() - timing.closing
    most_epochs, most_members = planned[0].job.recipe.epochs, len(planned)

    def epochs_for(members: int) -> int:
        per_member = available / math.ceil(members / len(workers))
        return int((per_member - timing.scoring - _MEMBER_SECONDS) / timing.epoch)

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


def _trial(task: Task, workers: Sequence[Worker]) -> Timing:
    """Seconds, with every worker busy."""
    sample = task.unseen[-1][:_TRIAL_SCORED]

    def run(epochs: int, scored: bool, store: MemberStore) -> tuple[float, float]:
        recipe = dataclasses.replace(task.job.recipe, epochs=epochs)
        jobs = [dataclasses.replace(task.job, recipe=recipe, index=i) for i in range(len(workers))]
        started = time.monotonic()
        run_tasks((Task(job, (sample,) * scored) for job in jobs), store, workers, _raise_failure)
        return time.monotonic() - started, max(store.member(job).seconds for job in jobs)

    with tempfile.TemporaryDirectory() as folder:
        store = MemberStore(Path(folder))
        # Starts the workers and traces their steps. Closing takes about as long on any machine.
        closing = max(run(1, True, store)[0], _LEAST_CLOSING_SECONDS)
        epochs = 2
        while (seconds := run(epochs, False, store)[1]) < _TRIAL_SECONDS / 2:
            if epochs >= task.job.recipe.epochs:
                break
            epochs = min(math.ceil(epochs * _TRIAL_SECONDS / seconds), task.job.recipe.epochs)
        scoring = run(epochs, True, store)[0]
    return Timing(seconds / epochs, scoring * sum(map(len, task.unseen)) / len(sample), closing)


def _raise_failure(update: Update) -> None:
    if update.error:
        raise TrainingError(f"The timing trial failed: {update.error}.")
