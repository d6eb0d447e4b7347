"""Chooses members and epochs for `--time_limit`, from a short trial on the real workers."""

import dataclasses
import itertools
import logging
import math
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import TrainingError
from keras_ensembles.training.jobs import MemberJob
from keras_ensembles.training.planning import plan_members
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import NETWORKS, Task, Update, Worker, run_tasks
from keras_ensembles.training.store import MemberStore

_log = logging.getLogger(__name__)

_TRIAL_SECONDS, _TRIAL_EPOCHS, _TRIAL_BATCHES, _TRIAL_SCORED = 0.5, 4, 8, 64
_LEAST_CLOSING_SECONDS = 5.0


class Timing(NamedTuple):
    epoch: float
    member: float  # Building, scoring and storing one.
    closing: float  # Assembling, saving and reporting, with the start-up before our clock.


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
    """Seconds, with every worker busy."""
    task, fresh = tasks[0], itertools.count()
    recipe, sample = task.job.recipe, task.unseen[-1][:_TRIAL_SCORED]
    rows = np.random.RandomState(0).permutation(len(task.job.examples))
    short = dataclasses.replace(
        task.job, examples=task.job.examples[rows[: _TRIAL_BATCHES * recipe.batch_size]]
    )

    def timed(chosen: Iterable[Task]) -> float:
        started = time.monotonic()
        run_tasks(iter(chosen), store, workers, _raise_failure)
        return time.monotonic() - started

    def jobs_of(epochs: int, seed: int) -> list[MemberJob]:
        cut = dataclasses.replace(recipe, epochs=epochs)
        return [
            dataclasses.replace(short, recipe=cut, seed=seed, index=next(fresh)) for _ in workers
        ]

    def trained(jobs: list[MemberJob]) -> tuple[float, float]:
        """All the time, and that of the epochs."""
        return timed(Task(job, ()) for job in jobs), max(store.member(j).seconds for j in jobs)

    with tempfile.TemporaryDirectory() as folder:
        store, epochs = MemberStore(Path(folder)), _TRIAL_EPOCHS
        # Starts the workers and traces their steps. Closing takes about as long on any machine.
        closing = timed(Task(job, (sample[:1],)) for job in jobs_of(epochs, seed=0))
        while True:
            # A new seed traces a stream of batches, as each fold will. The second run reuses it.
            whole = trained(jobs_of(epochs, seed=1))[0]
            seconds = trained(jobs := jobs_of(epochs, seed=1))[1]
            if seconds > _TRIAL_SECONDS or epochs >= recipe.epochs:
                break
            epochs *= 4
        scoring = timed(Task(job, (sample,)) for job in jobs) / len(sample)
        solved = [other for other in tasks if other.kind != NETWORKS]
        kinds = {other.kind: other for other in solved if other.fold is not None}
        rounds = math.ceil(len(solved) / len(workers)) / max(
            math.ceil(len(kinds) / len(workers)), 1
        )
        closing = max(closing, _LEAST_CLOSING_SECONDS) + rounds * timed(kinds.values())
    steps, all_steps = (recipe.schedule(len(job.examples)).steps for job in (short, task.job))
    member = max(whole - seconds, 0) + scoring * sum(map(len, task.unseen))
    return Timing(seconds / epochs * all_steps / steps, member, closing)


def _raise_failure(update: Update) -> None:
    if update.error:
        raise TrainingError(f"The timing trial failed: {update.error}.")
