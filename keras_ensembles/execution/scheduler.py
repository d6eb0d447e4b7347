"""Schedules on workers the training and prediction that the member store still lacks."""

import dataclasses
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.examples import Examples
from keras_ensembles.errors import TrainingError, get_logger
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.execution.worker import Request
from keras_ensembles.members.member import LogitsRequest, MemberJob, MemberState, TrainRequest

_log = get_logger(__name__)

NETWORKS = "networks"
_MAX_ATTEMPTS = 3
# A test set is sent to a worker in parts of about this size, which limits the worker's memory.
_LOGITS_REQUEST_BYTES = 2**25


class WorkerLostError(Exception):
    """Raised when a worker dies. Its next request starts a new process."""


class Worker(Protocol):
    """Anything that can run requests, such as a process or a Ray task."""

    def ask(self, request: Request) -> Iterator[Any]:
        """Runs the request, and yields its replies as they arrive."""

    def close(self) -> None:
        """Stops the worker, along with any request that it is running."""


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A member to train, and the held-out examples to compute its logits for.

    Attributes:
        job: The member's training job.
        held_out: The sets of examples that it does not train on.
        kind: The group of members with which it shares one weight in the ensemble.
        fold: The fold that it holds out, if any. That fold is the first of `held_out`.
        is_saved: Whether it is part of the final ensemble. If not, it is only trained for its
            out-of-fold predictions.
    """

    job: MemberJob
    held_out: tuple[Examples, ...]
    kind: str = NETWORKS
    fold: int | None = None
    is_saved: bool = True

    def is_done(self, store: MemberStore) -> bool:
        """Returns whether the store has the member and all of its logits."""
        return store.has_member(self.job) and all(
            store.has_logits(self.job, examples) for examples in self.held_out
        )


@dataclasses.dataclass(frozen=True)
class Update:
    """A progress report on one task. The last one has `done` set, and `error` if it failed."""

    task: Task
    share: float  # This is the fraction of the task that is complete.
    done: bool = False
    error: str | None = None
    history: np.ndarray | None = None  # A network's loss and accuracy in each epoch so far.


def run_tasks(
    tasks: Iterator[Task],
    store: MemberStore,
    workers: Sequence[Worker],
    on_update: Callable[[Update], None],
) -> None:
    """Runs every task. On Ctrl-C or an unexpected error, it closes the workers.

    `tasks` is only advanced when a worker is free, so it may load data lazily. Both it and
    `on_update` run in the calling thread. A failed task does not stop the others.
    """
    updates: queue.SimpleQueue[tuple[Worker, Update | Exception]] = queue.SimpleQueue()
    stopping = threading.Event()
    threads: dict[Worker, threading.Thread] = {}

    def work(worker: Worker, task: Task) -> None:
        try:
            for update in _run_with_retries(task, store, worker, stopping):
                updates.put((worker, update))
        except Exception as error:  # The calling thread raises it again. A full disk is one cause.
            updates.put((worker, error))

    def start_next_task(worker: Worker) -> None:
        if (task := next(tasks, None)) is not None:
            threads[worker] = threading.Thread(target=work, args=(worker, task), daemon=True)
            threads[worker].start()

    try:
        for worker in workers:
            start_next_task(worker)
        while threads:
            worker, update = updates.get()
            if isinstance(update, Exception):
                raise update
            if update.done:
                threads.pop(worker).join()
                start_next_task(worker)
            on_update(update)
    except BaseException:
        stopping.set()
        for worker in workers:
            worker.close()
        for thread in threads.values():
            thread.join(timeout=1)  # It may be saving a member that has just finished.
        raise


def _run_with_retries(
    task: Task, store: MemberStore, worker: Worker, stopping: threading.Event
) -> Iterator[Update]:
    """Runs a task, and retries it from its last checkpoint if the worker dies."""
    error = None
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        try:
            yield from _run_task(task, store, worker)
        except WorkerLostError as lost:
            if stopping.is_set():
                return
            if attempt < _MAX_ATTEMPTS:
                _log.warning("A worker died (%s). Retrying member %d.", lost, task.job.index)
                continue
            error = f"its worker died {attempt} times ({lost}). If memory is short, lower --workers"
        except TrainingError as failure:
            error = str(failure)
        break
    yield Update(task, 1.0, done=True, error=error)


def _run_task(task: Task, store: MemberStore, worker: Worker) -> Iterator[Update]:
    """Trains the member and computes its logits, skipping whatever the store already has."""
    job = task.job
    if not store.has_member(job):
        for reply in worker.ask(TrainRequest(job, store.checkpoint(job))):
            if isinstance(reply, MemberState):
                store.save(job, reply)
            else:
                yield Update(task, len(reply) / job.recipe.epochs, history=reply)
    member = store.member(job)
    for examples in task.held_out:
        if not store.has_logits(job, examples):
            store.save_logits(job, examples, _logits(job, member, examples.inputs, worker))


def _logits(job: MemberJob, member: MemberState, inputs: np.ndarray, worker: Worker) -> np.ndarray:
    """Returns the member's logits. They are NaN if its training diverged."""
    if member.diverged or not len(inputs):
        return np.full((len(inputs), job.classes), np.nan, np.float32)
    parts = np.array_split(inputs, 1 + inputs.nbytes // _LOGITS_REQUEST_BYTES)
    requests = (LogitsRequest.of(job, member, part) for part in parts)
    return np.vstack([np.asarray(logits) for request in requests for logits in worker.ask(request)])


class ProgressTracker:
    """Turns task updates into calls of a progress callback.

    There are `members` tasks, with `work` units of work in total. `weigh` returns the units of one
    task. By default, every task is one unit.
    """

    def __init__(
        self,
        members: int,
        callback: ProgressCallback | None,
        work: float | None = None,
        weigh: Callable[[Task], float] = lambda task: 1.0,
    ) -> None:
        self._members = members
        self._work = members if work is None else work
        self._callback = callback
        self._weigh = weigh
        self._running: dict[Task, float] = {}
        self._finished_work = 0.0
        self._finished = 0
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
            fraction = (self._finished_work + sum(self._running.values())) / self._work
            self._callback(min(fraction, 1.0), f"{self._finished}/{self._members} members")
