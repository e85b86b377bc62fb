"""Matches each `notify_compaction` with the request that it announces."""

import sys
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from cacheblame.model.vocabulary import CompactionLevel

_MAX_WAITING = 10_000


class Notice:
    """A compaction that waits for its request. Only a successful request uses it up, so a retry still carries it."""

    def __init__(self, level: CompactionLevel | None, key: Hashable, owner: "_Owner") -> None:
        self.level, self.key = level, key
        self.used = False
        self._owner = weakref.ref(owner)
        self._task: Any = None
        with suppress(KeyError, RuntimeError):  # there is no event loop
            self._task = sys.modules["asyncio"].current_task()

    @property
    def orphaned(self) -> bool:
        """Whether the thread or task that gave the notice has ended."""
        return bool(self._task.done()) if self._task else self._owner() is None


class _Owner:
    """Stands for the thread or task that gave a notice: only its context refers to this, so both end together."""

    def __init__(self, level: CompactionLevel | None, key: Hashable) -> None:
        self.notice = Notice(level, key, self)


class Compactions:
    """The notices that wait for a request."""

    def __init__(self) -> None:
        self._own: ContextVar[_Owner | None] = ContextVar("cacheblame.compaction", default=None)
        self._waiting: OrderedDict[Hashable, Notice] = OrderedDict()

    def announce(self, level: CompactionLevel | None, tags: Mapping[str, str]) -> None:
        owner = _Owner(level, key := _key(tags))
        if "conversation" not in tags:
            self._own.set(owner)
        self._waiting[key] = owner.notice
        if len(self._waiting) > _MAX_WAITING:
            self._waiting.popitem(last=False)

    def notice_for(self, tags: Mapping[str, str]) -> Notice | None:
        """The notice for a request that starts now, under these `context()` tags."""
        if (owner := self._own.get()) and not owner.notice.used:
            return owner.notice
        notice = self._waiting.get(_key(tags)) if self._waiting else None
        return notice if notice and ("conversation" in tags or notice.orphaned) else None

    def use_up(self, notice: Notice) -> None:
        notice.used = True
        if self._waiting.get(notice.key) is notice:
            self._waiting.pop(notice.key, None)


def _key(tags: Mapping[str, str]) -> Hashable:
    if "conversation" in tags:
        return tags.get("project"), tags["conversation"], tags.get("agent")
    return frozenset(tags.items())
