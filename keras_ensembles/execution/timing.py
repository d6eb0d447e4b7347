"""Estimates a member's training time from a short trial that keeps every worker busy."""

import dataclasses
import itertools
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from keras_ensembles.config.recipe import Network
from keras_ensembles.data.examples import Examples
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.scheduler import NETWORKS, Task, Update, Worker, run_tasks
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.members.member import MemberJob

# A trial starts with `_TRIAL_EPOCHS` epochs, and is lengthened until it takes this long.
_MIN_TRIAL_SECONDS = 0.5
_TRIAL_EPOCHS = 4
# A trial trains on this many batches of examples, and predicts this many examples.
_TRIAL_BATCHES = 8
_TRIAL_PREDICTIONS = 64


class Timing(NamedTuple):
    """Estimated durations, in seconds.

    Attributes:
        epoch: One epoch of one member.
        member: The overhead of a member, which is building, scoring and storing it.
        run_overhead: The overhead of a run, which is assembling, saving and reporting it, plus the
            start-up before the clock began.
    """

    epoch: float
    member: float
    run_overhead: float


def one_per_network(tasks: Iterable[Task]) -> list[Task]:
    """Returns the first task of each distinct network, in order."""
    first_tasks: dict[Network, Task] = {}
    for task in tasks:
        if task.kind == NETWORKS:
            first_tasks.setdefault(task.job.network, task)
    return list(first_tasks.values())


def time_network(task: Task, store: MemberStore, workers: Sequence[Worker]) -> Timing:
    """Times a few epochs on a subset of the task's examples, and extrapolates.

    It leaves the trial's members in `store`, so pass a temporary one.
    """
    member_indices = itertools.count()
    epochs = _TRIAL_EPOCHS
    recipe = task.job.recipe
    sample = task.held_out[-1][:_TRIAL_PREDICTIONS]
    rows = np.random.RandomState(0).permutation(len(task.job.examples))
    short_job = dataclasses.replace(
        task.job, examples=task.job.examples[rows[: _TRIAL_BATCHES * recipe.batch_size]]
    )

    def trial_jobs(seed: int) -> list[MemberJob]:
        short_recipe = dataclasses.replace(recipe, epochs=epochs)
        return [
            dataclasses.replace(
                short_job, recipe=short_recipe, seed=seed, index=next(member_indices)
            )
            for _ in workers
        ]

    def timed(jobs: list[MemberJob], *held_out: Examples) -> float:
        return timed_tasks((Task(job, held_out) for job in jobs), store, workers)

    # The first round starts the workers and traces their steps. On any machine, finishing a run
    # takes about as long as that.
    closing = timed(trial_jobs(seed=0), sample[:1])
    while True:
        # A new seed makes the workers trace a new stream of batches, as each fold will.
        jobs = trial_jobs(seed=1)
        wall_seconds = timed(jobs)
        seconds = max(store.member(job).seconds for job in jobs)
        if seconds > _MIN_TRIAL_SECONDS or epochs >= recipe.epochs:
            break
        epochs *= 4
    seconds_per_prediction = timed(jobs, sample) / len(sample)
    steps = recipe.schedule(len(short_job.examples)).steps
    all_steps = recipe.schedule(len(task.job.examples)).steps
    member = max(wall_seconds - seconds, 0) + seconds_per_prediction * sum(map(len, task.held_out))
    return Timing(seconds / epochs * all_steps / steps, member, closing)


def timed_tasks(tasks: Iterable[Task], store: MemberStore, workers: Sequence[Worker]) -> float:
    """Runs the tasks, and returns the seconds that they took."""
    started = time.monotonic()
    run_tasks(iter(tasks), store, workers, _raise_failure)
    return time.monotonic() - started


def _raise_failure(update: Update) -> None:
    if update.error:
        raise TrainingError(f"The timing trial failed: {update.error}.")
