"""Chooses where members train: in child processes, in this process or on Ray."""

import contextlib
import importlib.util
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError, missing_extra
from keras_ensembles.execution.local_workers import local_workers
from keras_ensembles.execution.scheduler import Worker, WorkerLostError
from keras_ensembles.execution.worker import Request, answer


@contextlib.contextmanager
def open_workers(
    settings: Settings, members: int, step_bytes: Callable[[], int] = lambda: 0
) -> Iterator[Sequence[Worker]]:
    """Yields the workers that the settings ask for, and stops them however the block ends."""
    with contextlib.ExitStack() as stack:
        workers: Sequence[Worker]
        if settings.ray_address:
            if importlib.util.find_spec("ray") is None:
                raise InputError(missing_extra("--ray_address", "ray"))
            from keras_ensembles.execution.ray_workers import ray_workers

            workers = stack.enter_context(ray_workers(settings.ray_address, settings.workers))
        elif settings.workers == 0:
            workers = [InlineWorker()]
        else:
            workers = local_workers(settings.workers, members, step_bytes)
        for worker in workers:
            stack.callback(worker.close)
        yield workers


class InlineWorker:
    """Trains in this process, which saves a short job the seconds of starting another."""

    # A process has one traced training step, whose variables hold one member at a time.
    _lock = threading.Lock()

    def __init__(self) -> None:
        self._closed = False

    def ask(self, request: Request) -> Iterator[Any]:
        with self._lock:
            for reply in answer(request):
                if self._closed:
                    raise WorkerLostError("it was stopped")
                yield reply

    def close(self) -> None:
        self._closed = True
