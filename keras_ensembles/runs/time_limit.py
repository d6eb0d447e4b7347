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
from keras_ensembles.sources.labelled import Examples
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
    """Seconds, with every worker busy. Where networks differ, they are those of the mean one."""
    networks = {task.job.network: task for task in reversed(tasks) if task.kind == NETWORKS}
    solved = [task for task in tasks if task.kind != NETWORKS]
    kinds = {task.kind: task for task in solved if task.fold is not None}
    rounds = math.ceil(len(solved) / len(workers)) / max(math.ceil(len(kinds) / len(workers)), 1)
    with tempfile.TemporaryDirectory() as folder:
        store = MemberStore(Path(folder))
        timings = [_time_network(task, store, workers) for task in networks.values()]
        solving = rounds * _timed(kinds.values(), store, workers)
    epoch, member, _ = np.mean(timings, axis=0)
    return Timing(epoch, member, max(timings[0].closing, _LEAST_CLOSING_SECONDS) + solving)


def _time_network(task: Task, store: MemberStore, workers: Sequence[Worker]) -> Timing:
    fresh, epochs = itertools.count(), _TRIAL_EPOCHS
    recipe, sample = task.job.recipe, task.unseen[-1][:_TRIAL_SCORED]
    rows = np.random.RandomState(0).permutation(len(task.job.examples))
    short = dataclasses.replace(
        task.job, examples=task.job.examples[rows[: _TRIAL_BATCHES * recipe.batch_size]]
    )

    def jobs_of(seed: int) -> list[MemberJob]:
        cut = dataclasses.replace(recipe, epochs=epochs)
        return [
            dataclasses.replace(short, recipe=cut, seed=seed, index=next(fresh)) for _ in workers
        ]

    def timed(jobs: list[MemberJob], *unseen: Examples) -> float:
        return _timed((Task(job, unseen) for job in jobs), store, workers)

    # Starts the workers and traces their steps. Closing takes about as long on any machine.
    closing = timed(jobs_of(seed=0), sample[:1])
    while True:
        # A new seed traces a stream of batches, as each fold will. The second run reuses it.
        whole = timed(jobs_of(seed=1))
        timed(jobs := jobs_of(seed=1))
        seconds = max(store.member(job).seconds for job in jobs)
        if seconds > _TRIAL_SECONDS or epochs >= recipe.epochs:
            break
        epochs *= 4
    scoring = timed(jobs, sample) / len(sample)
    steps, all_steps = (recipe.schedule(len(job.examples)).steps for job in (short, task.job))
    member = max(whole - seconds, 0) + scoring * sum(map(len, task.unseen))
    return Timing(seconds / epochs * all_steps / steps, member, closing)


def _timed(tasks: Iterable[Task], store: MemberStore, workers: Sequence[Worker]) -> float:
    started = time.monotonic()
    run_tasks(iter(tasks), store, workers, _raise_failure)
    return time.monotonic() - started


def _raise_failure(update: Update) -> None:
    if update.error:
        raise TrainingError(f"The timing trial failed: {update.error}.")
