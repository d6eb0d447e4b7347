"""Queues the requests that wait for the model, and batches those that arrive together."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_QUEUED_REQUESTS = 256
_MAX_QUEUED_BYTES = 256 * 2**20


class BusyError(Exception):
    """Raised when the queue is full."""


@dataclasses.dataclass(eq=False)
class _QueuedRequest:
    work: Any
    kind: Hashable
    is_disconnected: Callable[[], Awaitable[bool]]
    size: int
    result: Any = None


class RequestQueue:
    """Runs requests on one thread, a batch at a time.

    `process_batch` takes work of one kind, and returns a result or an exception for each item.
    """

    def __init__(self, process_batch: Callable[[list[Any]], Sequence[Any]]) -> None:
        self._process_batch = process_batch
        self._thread = ThreadPoolExecutor(1)
        self._lock = asyncio.Lock()
        self._waiting: list[_QueuedRequest] = []

    async def submit(
        self, work: Any, kind: Hashable, size: int, is_disconnected: Callable[[], Awaitable[bool]]
    ) -> Any:
        """Queues `work` of `size` bytes, and returns its result or raises its exception.

        Work of one `kind` is batched, and work whose `kind` is None runs alone. The result is None
        if `is_disconnected` says that the client has disconnected.
        """
        queued_bytes = sum(waiting.size for waiting in self._waiting)
        if len(self._waiting) >= MAX_QUEUED_REQUESTS or queued_bytes > _MAX_QUEUED_BYTES:
            raise BusyError
        request = _QueuedRequest(work, kind, is_disconnected, size)
        self._waiting.append(request)
        async with self._lock:
            if request in self._waiting:  # Otherwise an earlier batch has included it.
                await self._run_batch(request)
        if isinstance(request.result, Exception):
            raise request.result
        return request.result

    async def _run_batch(self, first: _QueuedRequest) -> None:
        """Runs `first` together with all waiting requests of its kind."""
        batch = [
            request
            for request in self._waiting
            if request is first or (first.kind and request.kind == first.kind)
        ]
        self._waiting = [request for request in self._waiting if request not in batch]
        batch = [request for request in batch if not await request.is_disconnected()]
        if not batch:
            return
        work = [request.work for request in batch]
        loop = asyncio.get_running_loop()
        results = await loop.run_in_executor(self._thread, self._process_batch, work)
        for request, result in zip(batch, results, strict=True):
            request.result = result
