"""Runs requests inside a worker, which is a local process or a Ray task."""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, Protocol

from keras_ensembles.config import machine


def environment(threads: int, on_gpu: bool = False) -> dict[str, str]:
    """Returns the environment variables that a worker needs before it imports TensorFlow."""
    return {
        **machine.kernel_environment(),
        "KERAS_BACKEND": "tensorflow",
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "TF_NUM_INTRAOP_THREADS": str(threads),
        # With a second core, a convolution's two gradients can run side by side.
        "TF_NUM_INTEROP_THREADS": str(min(threads, 2)),
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
        # A store key must always give the same weights, and a GPU is not deterministic by default.
        **({"TF_DETERMINISTIC_OPS": "1"} if on_gpu else {}),
        # Keep oneDNN's backward convolutions, which TensorFlow otherwise rebuilds on each step.
        "TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE": "0",
        # Keep glibc from handing feature maps back to the system between steps.
        "MALLOC_TRIM_THRESHOLD_": str(2**29),
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_ARENA_MAX": "2",
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # Huge pages, where the system offers them.
    }


class Request(Protocol):
    """A picklable unit of work. TensorFlow is not imported until a request needs it."""

    def replies(self) -> Iterator[Any]:
        """Does the work, and yields its results."""


def answer(request: Request) -> Iterator[Any]:
    """Yields the request's replies. Ray needs a plain generator function for that."""
    yield from request.replies()


def serve() -> None:
    """Runs pickled requests from standard input, until the parent closes it or dies.

    The replies to each request end with None. A string before that None is the message of an error
    that interrupted the request.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent stops its workers.
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not mix with the replies.

    def send(reply: Any) -> None:
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            for reply in answer(pickle.load(sys.stdin.buffer)):
                send(reply)
        except Exception as error:
            send(f"{type(error).__name__}: {error}")
        send(None)


def _exit_with_parent(parent: int) -> None:
    """Exits when the parent dies.

    A killed parent cannot stop this process, and an epoch can take minutes.
    """
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
