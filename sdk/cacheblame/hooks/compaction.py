"""Which request a `notify_compaction` is about."""

import asyncio
import warnings
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import get_args

from cacheblame.hooks.tagging import declared
from cacheblame.model.snapshot import CompactionLevel

_MAX_WAITING = 10_000


class _Hold:
    """Lives only in the context of a thread or task, so it dies with that."""

    def __init__(self, level: CompactionLevel | None, key: Hashable) -> None:
        self.notice = Notice(level, key, self)


class Notice:
    """A compaction that waits for its request. It is spent on the first to succeed, so a retry still carries it."""

    def __init__(self, level: CompactionLevel | None, key: Hashable, hold: _Hold) -> None:
        self.level = level
        self.spent = False
        self._key = key
        self._hold = weakref.ref(hold)
        self._task: asyncio.Task[object] | None = None
        with suppress(RuntimeError):
            self._task = asyncio.current_task()

    @property
    def orphaned(self) -> bool:
        """Whether the thread or task that gave it has ended."""
        return self._task.done() if self._task else self._hold() is None

    def spend(self) -> None:
        self.spent = True
        if _waiting.get(self._key) is self:
            _waiting.pop(self._key, None)


_held: ContextVar[_Hold | None] = ContextVar("cacheblame.compaction", default=None)
_waiting: OrderedDict[Hashable, Notice] = OrderedDict()


def notify_compaction(level: CompactionLevel | None = None) -> None:
    """Says that the history was compacted on purpose, so that the next request's cache miss is an expected one.

    Inside `context(conversation=...)`, that is the conversation's next request, from any thread or task. Otherwise
    it is this thread's or task's next one or, if that ends first, the next that is made under the same tags.
    """
    if level is not None and level not in get_args(CompactionLevel):
        warnings.warn(f"compaction level {level!r} is not one of {get_args(CompactionLevel)}", stacklevel=2)
        level = None
    tags = declared.get().tags
    hold = _Hold(level, key := _key(tags))
    if "conversation" not in tags:
        _held.set(hold)
    _waiting[key] = hold.notice
    if len(_waiting) > _MAX_WAITING:
        _waiting.popitem(last=False)


def notice_for(tags: Mapping[str, str]) -> Notice | None:
    """The notice that a request which starts now, under these `context()` tags, is to carry."""
    if (hold := _held.get()) and not hold.notice.spent:
        return hold.notice
    notice = _waiting.get(_key(tags)) if _waiting else None
    return notice if notice and ("conversation" in tags or notice.orphaned) else None


def _key(tags: Mapping[str, str]) -> Hashable:
    if "conversation" in tags:
        return tags.get("project"), tags["conversation"], tags.get("agent")
    return frozenset(tags.items())
