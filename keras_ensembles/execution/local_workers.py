"""Runs worker processes on this machine: one per core, or a few per GPU."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any

from keras_ensembles.config import machine
from keras_ensembles.config.recipe import Network
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution import worker
from keras_ensembles.execution.scheduler import WorkerLostError
from keras_ensembles.execution.worker import Request

# Workers start a fresh interpreter, because `multiprocessing` would run the user's script again.
_PROGRAM = "from keras_ensembles.execution.worker import serve; serve()"
# TensorFlow keeps some megabytes for every network that it has traced, so a worker process is
# restarted after this many networks.
_MAX_NETWORKS_PER_PROCESS = 20
# One small network leaves a GPU mostly idle, so several workers share it.
_WORKERS_PER_GPU = 4
# A process needs about this much memory before it trains anything.
_PROCESS_BYTES = 1_200_000_000


def local_workers(
    count: int | None, members: int, step_bytes: Callable[[], int] = lambda: 0
) -> list["LocalWorker"]:
    """Returns `count` single-threaded workers.

    If `count` is None, it is chosen from the cores, GPUs, memory and number of `members`.
    `step_bytes` returns the memory of their largest training step. It has to build the networks, so
    it is only called when the answer is needed.
    """
    gpus = machine.gpu_ids()
    cores = machine.core_count()
    threads = 1
    if count is None:
        count = min(cores, _WORKERS_PER_GPU * len(gpus)) if gpus else busiest_count(members, cores)
        free = machine.memory_bytes() - _PROCESS_BYTES  # The parent process needs memory too.
        max_workers = free // (_PROCESS_BYTES + (0 if gpus else step_bytes()))
        count = max(min(max(count, len(gpus)), members, max_workers), 1)
        threads = max(cores // count, 1)
    return [LocalWorker(threads, gpus[slot % len(gpus)] if gpus else "") for slot in range(count)]


def busiest_count(members: int, cores: int) -> int:
    """Returns a worker per core, or a few more if that keeps cores busy in the last round.

    Five members on two cores take three rounds. Three workers that share the two cores need only
    two and a half.
    """

    def rounds(count: int) -> float:
        """Returns the total time with `count` workers, in units of one member on one core."""
        full, rest = divmod(members, count)
        return (full * count + (max(rest, cores) if rest else 0)) / cores

    best = min(range(cores, cores + cores // 2 + 1), key=rounds)
    return best if rounds(best) < 0.9 * rounds(cores) else cores


class LocalWorker:
    """A child process that starts on the first request, and restarts after it has died."""

    def __init__(self, threads: int, gpu: str) -> None:
        self._environment = {
            **os.environ,
            **worker.environment(threads, on_gpu=bool(gpu)),
            "CUDA_VISIBLE_DEVICES": gpu,
            "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = contextlib.ExitStack()
        self._networks: set[Network | None] = set()
        self._closed = False
        self._lock = threading.Lock()

    def ask(self, request: Request) -> Iterator[Any]:
        """Sends a request to the process, and yields its replies."""
        process = self._running_process(getattr(request, "network", None))
        assert process.stdin and process.stdout
        failure = None
        try:
            pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            while (reply := pickle.load(process.stdout)) is not None:
                if isinstance(reply, str):
                    failure = reply
                else:
                    yield reply
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise WorkerLostError(self._exit_reason(process)) from error
        if failure:
            raise TrainingError(failure)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop()

    def _running_process(self, network: Network | None) -> "subprocess.Popen[bytes]":
        with self._lock:
            if self._closed:
                raise WorkerLostError("it was stopped")
            self._networks.add(network)
            if len(self._networks) > _MAX_NETWORKS_PER_PROCESS:
                self._stop()
                self._networks = {network}
            if self._process is None:
                self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                self._process = self._resources.enter_context(
                    subprocess.Popen(
                        [sys.executable, "-c", _PROGRAM],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=self._log,
                        env=self._environment,
                    )
                )
            return self._process

    def _exit_reason(self, process: "subprocess.Popen[bytes]") -> str:
        """Cleans up after a process that died, and returns the cause for an error message."""
        with self._lock:
            if self._closed:
                return "it was stopped"
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            self._stop()
        if process.returncode < 0:
            return f"signal {-process.returncode}"
        return f"exit status {process.returncode}: {' '.join(lines[-1:])}"

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None
        with contextlib.suppress(OSError):  # A request may be left in the pipe's buffer.
            self._resources.close()
