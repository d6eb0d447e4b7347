"""Gives workers the members and logits that the store lacks."""

import dataclasses
import logging
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.examples import Examples
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.execution.worker import Request
from keras_ensembles.members.member import LogitsRequest, MemberJob, MemberState, TrainRequest

_log = logging.getLogger(__name__)

NETWORKS = "networks"
_ATTEMPTS = 3
_LOGITS_REQUEST_BYTES = 2**25  # A worker holds this much of a test set at a time.


class WorkerLostError(Exception):
    """A worker died. Asking it again starts another."""


class Worker(Protocol):
    def ask(self, request: Request) -> Iterator[Any]: ...

    def close(self) -> None: ...


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A member to train, and the examples that it does not train on and gives logits for."""

    job: MemberJob
    unseen: tuple[Examples, ...]
    kind: str = NETWORKS  # Members of a kind share one weight in the ensemble.
    fold: int | None = None  # The one that it skips, which is then the first of `unseen`.
    shipped: bool = True  # Otherwise it is there only to answer its fold.

    def is_done(self, store: MemberStore) -> bool:
        return store.has_member(self.job) and all(
            store.has_logits(self.job, examples) for examples in self.unseen
        )


@dataclasses.dataclass(frozen=True)
class Update:
    """News of one task. Its last update has `done` set, and `error` if it failed."""

    task: Task
    share: float
    done: bool = False
    error: str | None = None


def run_tasks(
    tasks: Iterator[Task],
    store: MemberStore,
    workers: Sequence[Worker],
    on_update: Callable[[Update], None],
) -> None:
    """Runs every task. On Ctrl-C or an error it closes the workers.

    `tasks` is advanced only as workers come free, so it may load data as it goes. It and
    `on_update` run in the calling thread. A failed task does not stop the others.
    """
    news: queue.SimpleQueue[tuple[Worker, Update | Exception]] = queue.SimpleQueue()
    stopping = threading.Event()
    threads: dict[Worker, threading.Thread] = {}

    def work(worker: Worker, task: Task) -> None:
        try:
            for update in _attempt(task, store, worker, stopping):
                news.put((worker, update))
        except Exception as error:  # Such as a full disk. Raised again in the calling thread.
            news.put((worker, error))

    def feed(worker: Worker) -> None:
        if (task := next(tasks, None)) is not None:
            threads[worker] = threading.Thread(target=work, args=(worker, task), daemon=True)
            threads[worker].start()

    try:
        for worker in workers:
            feed(worker)
        while threads:
            worker, update = news.get()
            if isinstance(update, Exception):
                raise update
            if update.done:
                threads.pop(worker).join()
                feed(worker)
            on_update(update)
    except BaseException:
        stopping.set()
        for worker in workers:
            worker.close()
        for thread in threads.values():
            thread.join(timeout=1)  # It may be saving a member that has just finished.
        raise


def _attempt(
    task: Task, store: MemberStore, worker: Worker, stopping: threading.Event
) -> Iterator[Update]:
    error = None
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            yield from _complete(task, store, worker)
        except WorkerLostError as loss:
            if stopping.is_set():
                return
            if attempt < _ATTEMPTS:
                _log.warning("A worker died (%s). Retrying member %d.", loss, task.job.index)
                continue
            error = f"its worker died {attempt} times ({loss}). If memory is short, lower --workers"
        except TrainingError as failure:
            error = str(failure)
        break
    yield Update(task, 1.0, done=True, error=error)


def _complete(task: Task, store: MemberStore, worker: Worker) -> Iterator[Update]:
    job = task.job
    if not store.has_member(job):
        for reply in worker.ask(TrainRequest(job, store.checkpoint(job))):
            if isinstance(reply, MemberState):
                store.save(job, reply)
            else:
                yield Update(task, int(reply) / job.recipe.epochs)
    member = store.member(job)
    for examples in task.unseen:
        if not store.has_logits(job, examples):
            store.save_logits(job, examples, _logits(job, member, examples.inputs, worker))


def _logits(job: MemberJob, member: MemberState, inputs: np.ndarray, worker: Worker) -> np.ndarray:
    if member.diverged or not len(inputs):
        return np.full((len(inputs), job.classes), np.nan, np.float32)
    parts = np.array_split(inputs, 1 + inputs.nbytes // _LOGITS_REQUEST_BYTES)
    requests = (LogitsRequest.of(job, member, part) for part in parts)
    return np.vstack([np.asarray(logits) for request in requests for logits in worker.ask(request)])


class ProgressTracker:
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
