"""Runs workers on a Ray cluster. Jobs and results travel as messages, so no files are shared."""

import contextlib
import logging
import socket
from collections.abc import Iterator
from typing import Any

import ray

from keras_ensembles.errors import InputError, TrainingError, get_logger, missing_extra
from keras_ensembles.execution import worker
from keras_ensembles.execution.scheduler import WorkerLostError
from keras_ensembles.execution.worker import Request

_log = get_logger(__name__)


@contextlib.contextmanager
def ray_workers(address: str, count: int | None) -> Iterator[list["RayWorker"]]:
    """Yields a worker for each GPU of the cluster, or for each CPU if TensorFlow has no GPU."""
    with contextlib.ExitStack() as connection:
        if not ray.is_initialized():
            _connect(address)
            connection.callback(ray.shutdown)
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0))
        gpus = gpus if gpus and _tensorflow_sees_a_gpu() else 0
        slots = gpus or int(resources.get("CPU", 0))
        if not slots:
            raise InputError(f"The Ray cluster at {address} has no CPUs. Start a worker node.")
        environment = {"env_vars": worker.environment(threads=1, on_gpu=bool(gpus))}
        # Our scheduler retries from the last checkpoint, whereas Ray's retries would start over.
        # Without `max_calls=0`, Ray would start a process for every call that uses a GPU.
        task = ray.remote(
            num_cpus=1, num_gpus=min(gpus, 1), max_retries=0, max_calls=0, runtime_env=environment
        )
        remote_function = task(worker.answer)
        yield [RayWorker(remote_function) for _ in range(count or slots)]


def _tensorflow_sees_a_gpu() -> bool:
    """Returns whether TensorFlow on the cluster can use a GPU.

    Ray counts any GPU that has a driver, but plain `tensorflow` lacks the libraries to use it.
    """

    def probe() -> bool:
        import tensorflow as tf

        return bool(tf.config.list_physical_devices("GPU"))

    if not (has_gpu := ray.get(ray.remote(num_cpus=0, num_gpus=1)(probe).remote())):
        _log.warning("The cluster's GPUs are not used. %s", missing_extra("That", "gpu"))
    return bool(has_gpu)


def _connect(address: str) -> None:
    """Joins the cluster at `address`, or raises `InputError`."""
    if address.startswith("ray://"):
        raise InputError(
            "A ray:// address cannot stream results. Run this on a node of the cluster, and pass "
            "the host:port that `ray start --head` printed."
        )
    host, _, port = address.rpartition(":")
    try:
        if address != "auto":  # Ray would keep trying a dead address for many minutes.
            socket.create_connection((host, int(port)), timeout=10).close()
        if host in ("127.0.0.1", "localhost"):
            # Ray substitutes the machine's external address, and then waits forever for a cluster
            # that listens only on loopback. This is Ray's switch for single-machine clusters.
            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address} ({error}). Start one with `ray start --head` "
            "and pass its host:port."
        ) from error


class RayWorker:
    """Runs one Ray task at a time, on whichever node has room."""

    def __init__(self, remote_function: Any) -> None:
        self._remote_function = remote_function
        self._replies: Any = None

    def ask(self, request: Request) -> Iterator[Any]:
        replies = self._replies = self._remote_function.remote(request)
        try:
            for reply in replies:
                yield ray.get(reply)
        except ray.exceptions.RayTaskError as error:
            raise TrainingError(f"{type(error.cause).__name__}: {error.cause}") from error
        except ray.exceptions.RayError as error:
            raise WorkerLostError(type(error).__name__) from error
        self._replies = None

    def close(self) -> None:
        if self._replies is not None:
            ray.cancel(self._replies, force=True)
