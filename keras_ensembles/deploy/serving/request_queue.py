"""The requests that wait for the model. Those that arrive together are answered together."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_QUEUED_REQUESTS, _MOST_BYTES = 256, 256 * 2**20


class BusyError(Exception):
    pass


@dataclasses.dataclass(eq=False)
class _Waiting:
    work: Any
    kind: Hashable
    is_gone: Callable[[], Awaitable[bool]]
    size: int
    result: Any = None


class RequestQueue:
    """`answer` takes work of one kind, and gives each its result or its exception."""

    def __init__(self, answer: Callable[[list[Any]], Sequence[Any]]) -> None:
        self._answer, self._thread, self._turn = answer, ThreadPoolExecutor(1), asyncio.Lock()
        self._waiting: list[_Waiting] = []

    async def ask(
        self, work: Any, kind: Hashable, size: int, is_gone: Callable[[], Awaitable[bool]]
    ) -> Any:
        """None for a client that has gone. Work whose `kind` is None goes alone."""
        if (
            len(self._waiting) >= MAX_QUEUED_REQUESTS
            or sum(x.size for x in self._waiting) > _MOST_BYTES
        ):
            raise BusyError
        self._waiting.append(own := _Waiting(work, kind, is_gone, size))
        async with self._turn:
            if own in self._waiting:
                together = [x for x in self._waiting if x is own or (kind and x.kind == kind)]
                self._waiting = [x for x in self._waiting if x not in together]
                if together := [x for x in together if not await x.is_gone()]:
                    loop, works = asyncio.get_running_loop(), [x.work for x in together]
                    results = await loop.run_in_executor(self._thread, self._answer, works)
                    for waiting, result in zip(together, results, strict=True):
                        waiting.result = result
        if isinstance(own.result, Exception):
            raise own.result
        return own.result
