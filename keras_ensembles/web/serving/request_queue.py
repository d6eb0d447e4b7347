"""Queues the requests that wait for the model, and batches those that arrive together."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_QUEUED_REQUESTS = 256
_MAX_QUEUED_BYTES = 256 * 2**20
_DISCONNECT_POLL_SECONDS = 0.25


class BusyError(Exception):
    """Raised when the queue is full."""


@dataclasses.dataclass(eq=False)
class _QueuedRequest:
    work: object
    kind: Hashable
    is_disconnected: Callable[[], Awaitable[bool]]
    result: Any = None


class RequestQueue:
    """Runs requests on one thread, a batch at a time.

    `process_batch` takes work of one kind, and returns a result or an exception for each item.
    """

    def __init__(self, process_batch: Callable[[list[object]], Sequence[object]]) -> None:
        self._process_batch = process_batch
        self._thread = ThreadPoolExecutor(1)
        self._lock = asyncio.Lock()
        self._waiting: list[_QueuedRequest] = []
        self._held_bytes = 0

    @contextlib.contextmanager
    def reservation(self) -> Iterator[Callable[[int], None]]:
        """Yields a function that counts a request's bytes as they arrive, until the block ends.

        That function raises `BusyError` once all the requests together would pass the limit.
        """
        reserved = 0

        def reserve(size: int) -> None:
            nonlocal reserved
            if self._held_bytes + size > _MAX_QUEUED_BYTES:
                raise BusyError
            self._held_bytes += size
            reserved += size

        try:
            yield reserve
        finally:
            self._held_bytes -= reserved

    async def submit(
        self, work: object, kind: Hashable, is_disconnected: Callable[[], Awaitable[bool]]
    ) -> object:
        """Queues `work`, and returns its result or raises its exception.

        Work of one `kind` is batched, and work whose `kind` is None runs alone. The result is None
        if `is_disconnected` says that the client has disconnected.
        """
        if len(self._waiting) >= MAX_QUEUED_REQUESTS:
            raise BusyError
        request = _QueuedRequest(work, kind, is_disconnected)
        self._waiting.append(request)
        # The turn is a task of its own, so that cancelling one request spares the rest of a batch.
        turn = asyncio.create_task(self._take_turn(request))
        try:
            while not (await asyncio.wait([turn], timeout=_DISCONNECT_POLL_SECONDS))[0]:
                if request in self._waiting and await is_disconnected():
                    return None
        finally:
            if request in self._waiting:
                self._waiting.remove(request)
                turn.cancel()
        turn.result()
        if isinstance(request.result, Exception):
            raise request.result
        return request.result

    async def _take_turn(self, request: _QueuedRequest) -> None:
        async with self._lock:
            if request in self._waiting:  # Otherwise an earlier batch has included it.
                await self._run_batch(request)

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
