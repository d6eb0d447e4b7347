"""Runs a study's cells on one set of workers, loading each cell's data only when it is due."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.errors import InputError, TrainingError, get_logger
from keras_ensembles.execution.pools import open_workers
from keras_ensembles.execution.scheduler import ProgressTracker, Task, Update, run_tasks
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.study.results import Record, Results

_log = get_logger(__name__)

# A plan holds a cell's tasks, and a function that makes its record once they are done.
Plan = tuple[Sequence[Task], Callable[[MemberStore], Record]]


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One unit of a study's work, which gives one record in the results."""

    key: str  # This names its record in the results.
    members: int
    # Returns the FLOPs of training one member. It is None if the cell trains nothing.
    flops: Callable[[], float] | None
    plan: Callable[[], Plan]
    # Returns the memory of one training step, or 0 where that is negligible.
    step_bytes: Callable[[], int] = lambda: 0

    def missing(self, results: Results) -> int:
        """Returns how many members the results lack. The store may already hold some of them."""
        return max(self.members - int(results.get(self.key).get("members", 0)), 0)

    @functools.cached_property
    def member_flops(self) -> float:
        return self.flops() if self.flops else 0.0

    def missing_flops(self, results: Results) -> float:
        """Returns the FLOPs of the members that the results lack."""
        missing = self.missing(results)
        if not missing:  # Profiling the network takes seconds, so it is skipped here.
            return 0
        return missing * self.member_flops


def untrained_cell(key: str, measure: Callable[[], Record]) -> Cell:
    """Returns a cell whose record comes from `measure`, without any member of the store."""
    return Cell(key, 1, None, lambda: ([], lambda store: measure()))


@dataclasses.dataclass(eq=False)
class _RunningCell:
    """A cell whose tasks have been scheduled. `waiting` counts those that are not done."""

    cell: Cell
    finish: Callable[[MemberStore], Record]
    identity: Record
    waiting: int
    failed: bool = False


class Runner:
    """Runs cells and stores their records. A failed cell is reported and does not stop the rest."""

    def __init__(self, run_dir: Path, results: Results) -> None:
        self._store = MemberStore(run_dir)
        self._results = results
        self._running_cells: dict[Task, _RunningCell] = {}
        self.failures: list[str] = []

    def run(self, cells: Sequence[Cell], machine: Settings, progress: ProgressCallback) -> None:
        """Runs the cells that the results lack, on the workers that `machine` describes."""
        self._check_finished(cells)
        cells = [cell for cell in cells if cell.missing(self._results)]
        members = sum(cell.missing(self._results) for cell in cells if cell.flops)
        total_flops = sum(cell.missing_flops(self._results) for cell in cells)
        tracker = ProgressTracker(
            members, progress, total_flops, lambda task: self._running_cells[task].cell.member_flops
        )

        def on_update(update: Update) -> None:
            tracker(update)
            if update.done:
                self._on_task_done(self._running_cells.pop(update.task), update.error)

        def largest_step() -> int:
            return max((cell.step_bytes() for cell in cells), default=0)

        with open_workers(machine, max(members, 1), largest_step) as workers:
            run_tasks(self._tasks(cells), self._store, workers, on_update)

    def _check_finished(self, cells: Sequence[Cell]) -> None:
        """Refuses to add to results that were made with other data or another precision.

        Loading data is slow, so only the first finished cell is checked.
        """
        for cell in (cell for cell in cells if cell.flops and not cell.missing(self._results)):
            try:
                tasks, _ = cell.plan()
            except InputError:  # Its data is not available, and a finished cell does not need it.
                return
            self._identity(cell, tasks)
            return

    def _tasks(self, cells: Sequence[Cell]) -> Iterator[Task]:
        """Yields the unfinished tasks, and loads each cell's data only when its turn comes."""
        for cell in cells:
            try:
                tasks, finish = cell.plan()
                identity = self._identity(cell, tasks)
            except InputError as error:
                self._fail(cell, str(error))
                continue
            todo = [task for task in tasks if not task.is_done(self._store)]
            running = _RunningCell(cell, finish, identity, waiting=max(len(todo), 1))
            self._running_cells.update(dict.fromkeys(todo, running))
            yield from todo
            if not todo:
                self._on_task_done(running, None)

    def _identity(self, cell: Cell, tasks: Sequence[Task]) -> Record:
        """Returns the data, precision and recipe of a cell, and checks them against its record.

        A stored record can only be extended with members that agree on all three.
        """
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

    def _on_task_done(self, running: _RunningCell, error: str | None) -> None:
        """Notes that one task has ended, and stores the cell's record after the last one."""
        cell = running.cell
        running.waiting -= 1
        if error and not running.failed:
            running.failed = True
            self._fail(cell, error)
        if running.waiting or running.failed:
            return
        try:
            record = running.finish(self._store)
        except (InputError, TrainingError) as failure:
            self._fail(cell, str(failure))
        else:
            self._results.put(cell.key, {"members": cell.members, **running.identity, **record})

    def _fail(self, cell: Cell, reason: str) -> None:
        self.failures.append(cell.key)
        _log.warning("%s failed: %s", cell.key, reason)
