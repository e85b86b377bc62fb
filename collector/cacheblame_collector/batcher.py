"""Lets requests that arrive together share one trip to the database."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from cacheblame_collector.db.outages import OUTAGES

_MAX_GROUP = 500

T = TypeVar("T")


class _Waiting(NamedTuple, Generic[T]):
    item: T
    done: Future[None]


class Batcher(Generic[T]):
    """Calls `work` with all the items that are waiting, on a thread of its own, one group after another.

    `work` must do everything or nothing. If it raises for a group, each item is tried alone, so that only the one
    at fault fails. While items keep coming in groups, each call is at least `pace_seconds` after the one before.
    """

    def __init__(self, name: str, work: Callable[[Sequence[T]], None], pace_seconds: float) -> None:
        self._work, self._pace_seconds = work, pace_seconds
        self._waiting: deque[_Waiting[T]] = deque()
        self._thread = ThreadPoolExecutor(1, name)
        self._scheduled = False  # whether the thread has yet to look at what is waiting
        self._next_start = 0.0

    def submit(self, item: T) -> Future[None]:
        self._waiting.append(waiting := _Waiting(item, Future()))
        if not self._scheduled:  # two threads may both do this, which is harmless
            self._scheduled = True
            self._thread.submit(self._take_groups)
        return waiting.done

    async def run(self, item: T) -> None:
        await asyncio.wrap_future(self.submit(item))

    def _take_groups(self) -> None:
        self._scheduled = False
        while self._waiting:
            if (pause := self._next_start - time.monotonic()) > 0:
                time.sleep(pause)
            group = self._take(_MAX_GROUP)
            self._next_start = time.monotonic() + self._pace_seconds * (len(group) > 1)
            self._attempt(group)

    def _take(self, most: int) -> list[_Waiting[T]]:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), most))]
        return [each for each in taken if each.done.set_running_or_notify_cancel()]

    def _attempt(self, group: list[_Waiting[T]]) -> None:
        try:
            self._work([each.item for each in group])
        except OUTAGES as error:  # those that came meanwhile would only wait as long again for the same answer
            for each in group + self._take(len(self._waiting)):
                each.done.set_exception(error)
        except Exception as error:
            if len(group) == 1:
                group[0].done.set_exception(error)
            else:
                for each in group:
                    self._attempt([each])
        else:
            for each in group:
                each.done.set_result(None)
