"""How long a member takes, from a short trial with every worker busy."""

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

_TRIAL_SECONDS, _TRIAL_EPOCHS, _TRIAL_BATCHES, _TRIAL_SCORED = 0.5, 4, 8, 64


class Timing(NamedTuple):
    epoch: float
    member: float  # Building, scoring and storing one.
    closing: float  # Assembling, saving and reporting, with the start-up before our clock.


def one_per_network(tasks: Iterable[Task]) -> list[Task]:
    """The first task of each network, in their order."""
    firsts: dict[Network, Task] = {}
    for task in tasks:
        if task.kind == NETWORKS:
            firsts.setdefault(task.job.network, task)
    return list(firsts.values())


def time_network(task: Task, store: MemberStore, workers: Sequence[Worker]) -> Timing:
    """From a few epochs on a part of the task's examples. It fills `store` with scraps."""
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
        return timed_tasks((Task(job, unseen) for job in jobs), store, workers)

    # Starts the workers and traces their steps. Closing takes about as long on any machine.
    closing = timed(jobs_of(seed=0), sample[:1])
    while True:
        # A new seed traces a stream of batches, as each fold will.
        whole = timed(jobs := jobs_of(seed=1))
        seconds = max(store.member(job).seconds for job in jobs)
        if seconds > _TRIAL_SECONDS or epochs >= recipe.epochs:
            break
        epochs *= 4
    scoring = timed(jobs, sample) / len(sample)
    steps, all_steps = (recipe.schedule(len(job.examples)).steps for job in (short, task.job))
    member = max(whole - seconds, 0) + scoring * sum(map(len, task.unseen))
    return Timing(seconds / epochs * all_steps / steps, member, closing)


def timed_tasks(tasks: Iterable[Task], store: MemberStore, workers: Sequence[Worker]) -> float:
    started = time.monotonic()
    run_tasks(iter(tasks), store, workers, _raise_failure)
    return time.monotonic() - started


def _raise_failure(update: Update) -> None:
    if update.error:
        raise TrainingError(f"The timing trial failed: {update.error}.")
