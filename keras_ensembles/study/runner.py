"""Runs a study's cells on one set of workers, loading each cell's data only when it is due."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.errors import InputError, TrainingError
from keras_ensembles.execution.pools import open_workers
from keras_ensembles.execution.scheduler import ProgressTracker, Task, Update, run_tasks
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.study.results import Record, Results

_log = logging.getLogger(__name__)

# A cell's tasks, and what makes its record once they are in the store.
Plan = tuple[Sequence[Task], Callable[[MemberStore], Record]]


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    key: str  # Its record's name in the results.
    members: int
    flops: Callable[[], float] | None  # Of training one member. None if nothing is trained.
    plan: Callable[[], Plan]
    step_bytes: Callable[[], int] = lambda: 0  # The memory of a training step, where that counts.

    def missing(self, results: Results) -> int:
        """How many members the results lack. The store may hold some of them already."""
        return max(self.members - int(results.get(self.key).get("members", 0)), 0)

    @functools.cached_property
    def member_flops(self) -> float:
        return self.flops() if self.flops else 0.0

    def missing_flops(self, results: Results) -> float:
        """Profiles the network only if there is work left, since that takes seconds."""
        return self.missing(results) and self.missing(results) * self.member_flops


def untrained_cell(key: str, measure: Callable[[], Record]) -> Cell:
    """A cell that needs no member of the study's store."""
    return Cell(key, 1, None, lambda: ([], lambda store: measure()))


@dataclasses.dataclass(eq=False)
class _Underway:
    cell: Cell
    finish: Callable[[MemberStore], Record]
    identity: Record
    waiting: int
    failed: bool = False


class Runner:
    """One failed cell is reported and does not stop the others."""

    def __init__(self, run_dir: Path, results: Results) -> None:
        self._store, self._results = MemberStore(run_dir), results
        self._underway: dict[Task, _Underway] = {}
        self.failures: list[str] = []

    def run(self, cells: Sequence[Cell], machine: Settings, progress: ProgressCallback) -> None:
        self._check_finished(cells)
        cells = [cell for cell in cells if cell.missing(self._results)]
        members = sum(cell.missing(self._results) for cell in cells if cell.flops)
        work = sum(cell.missing_flops(self._results) for cell in cells)
        tally = ProgressTracker(
            members, progress, work, lambda task: self._underway[task].cell.member_flops
        )

        def on_update(update: Update) -> None:
            tally(update)
            if update.done:
                self._count(self._underway.pop(update.task), update.error)

        def largest_step() -> int:
            return max((cell.step_bytes() for cell in cells), default=0)

        with open_workers(machine, max(members, 1), largest_step) as workers:
            run_tasks(self._tasks(cells), self._store, workers, on_update)

    def _check_finished(self, cells: Sequence[Cell]) -> None:
        """Refuses to add to results made with other data or precision. One cell stands for all."""
        for cell in (cell for cell in cells if cell.flops and not cell.missing(self._results)):
            try:
                tasks, _ = cell.plan()
            except InputError:  # Its data is not here, and is not needed.
                return
            self._identity(cell, tasks)
            return

    def _tasks(self, cells: Sequence[Cell]) -> Iterator[Task]:
        for cell in cells:
            try:
                tasks, finish = cell.plan()
                identity = self._identity(cell, tasks)
            except InputError as error:
                self._fail(cell, str(error))
                continue
            todo = [task for task in tasks if not task.is_done(self._store)]
            underway = _Underway(cell, finish, identity, waiting=max(len(todo), 1))
            self._underway.update(dict.fromkeys(todo, underway))
            yield from todo
            if not todo:
                self._count(underway, None)

    def _identity(self, cell: Cell, tasks: Sequence[Task]) -> Record:
        """What the record must agree on, if it is to be extended."""
        if not tasks:
            return {}
        job = tasks[0].job
        identity = {"data": job.examples.fingerprint, "precision": job.precision, "recipe": job.key}
        earlier = self._results.get(cell.key)
        for name, value in identity.items():
            if earlier.get(name, value) != value:
                raise InputError(
                    f"The stored result of {cell.key} was made with other {name} "
                    f"({earlier[name]}, now {value}). Use another --run_dir."
                )
        return identity

    def _count(self, underway: _Underway, error: str | None) -> None:
        cell = underway.cell
        underway.waiting -= 1
        if error and not underway.failed:
            underway.failed = True
            self._fail(cell, error)
        if underway.waiting or underway.failed:
            return
        try:
            record = underway.finish(self._store)
        except (InputError, TrainingError) as failure:
            self._fail(cell, str(failure))
        else:
            self._results.put(cell.key, {"members": cell.members, **underway.identity, **record})

    def _fail(self, cell: Cell, reason: str) -> None:
        self.failures.append(cell.key)
        _log.warning("%s failed: %s", cell.key, reason)
