"""Turns the scheduler's updates into one share of the work done."""

from collections.abc import Callable

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.training.scheduler import Task, Update


class Tally:
    """Counts `members` tasks of `work` in all. `weigh` gives the part of it that a task is."""

    def __init__(
        self,
        members: int,
        callback: ProgressCallback | None,
        work: float | None = None,
        weigh: Callable[[Task], float] = lambda task: 1.0,
    ) -> None:
        self._members, self._work = members, members if work is None else work
        self._callback, self._weigh = callback, weigh
        self._running: dict[Task, float] = {}
        self._finished_work, self._finished = 0.0, 0
        if members:
            self._report()

    def __call__(self, update: Update) -> None:
        self._running[update.task] = update.share * self._weigh(update.task)
        if update.done:
            self._finished_work += self._running.pop(update.task)
            self._finished += 1
        self._report()

    def _report(self) -> None:
        if self._callback and self._work:
            share = (self._finished_work + sum(self._running.values())) / self._work
            self._callback(min(share, 1.0), f"{self._finished}/{self._members} members")
