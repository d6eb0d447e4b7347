"""Times an experiment's rows one after another on one machine.

Their training times then compare, wherever their members were trained.
"""

import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from keras_ensembles.config import machine
from keras_ensembles.config.recipe import Network, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.execution.pools import open_workers
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.execution.timing import one_per_network, time_network
from keras_ensembles.planning.tasks import largest_step
from keras_ensembles.study.experiment import Context, Row
from keras_ensembles.study.results import Record
from keras_ensembles.study.runner import Cell, Plan, untrained_cell

NOTE = (
    "Core-seconds are training time, scaled up from a few epochs of each network, timed in turn "
    "on one machine. Where those are missing, they are the quickest member's, times the members."
)


def cell(key: str, plans: Mapping[str, Callable[[], Plan]], context: Context) -> Cell:
    """Returns a cell whose record holds the training time of each series' networks.

    It counts each series as a member, so adding a series makes the cell run again.
    """

    def measure() -> Record:
        tasks = {series: plan()[0] for series, plan in plans.items()}
        # Recipes that differ only in their number of epochs share a trial.
        per_epoch: dict[tuple[Network, Recipe], float] = {}
        step_bytes = functools.partial(largest_step, itertools.chain(*tasks.values()))
        with open_workers(Settings(**context.machine), machine.core_count(), step_bytes) as workers:

            def seconds(task: Task) -> float:
                trial_key = task.job.network, dataclasses.replace(task.job.recipe, epochs=0)
                if trial_key not in per_epoch:
                    with tempfile.TemporaryDirectory() as folder:
                        store = MemberStore(Path(folder))
                        per_epoch[trial_key] = time_network(task, store, workers).epoch
                return round(per_epoch[trial_key] * task.job.recipe.epochs, 1)

            return {
                "seconds": {
                    series: [seconds(task) for task in one_per_network(series_tasks)]
                    for series, series_tasks in tasks.items()
                },
                "precision": next(iter(tasks.values()))[0].job.precision,
            }

    return dataclasses.replace(untrained_cell(key, measure), members=len(plans))


def core_seconds(times: Record, row: Row, records: Collection[Record]) -> float:
    """Returns a row's training time, from the timing cell or else from its stored runs."""
    if timed := times.get("seconds", {}).get(row.series):
        return float(sum(itertools.islice(itertools.cycle(timed), row.members)))
    # Members do equal work in every run, and a busy machine only ever slows one down.
    return float(min((min(r["seconds"]) * row.members for r in records), default=np.nan))
