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

    def __init__(self, level: CompactionLevel | None, key: Hashable, owner: "_Owner", caller: object) -> None:
        self.level, self.key, self.caller = level, key, caller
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

    def __init__(self, level: CompactionLevel | None, key: Hashable, caller: object) -> None:
        self.notice = Notice(level, key, self, caller)


class Compactions:
    """The notices that wait for a request."""

    def __init__(self) -> None:
        self._own: ContextVar[_Owner | None] = ContextVar("cacheblame.compaction", default=None)
        # Stands for a thread or task that has made a model call. The tasks that it creates afterwards inherit it.
        self._caller: ContextVar[object] = ContextVar("cacheblame.caller", default=None)
        self._waiting: OrderedDict[Hashable, Notice] = OrderedDict()

    def announce(self, level: CompactionLevel | None, tags: Mapping[str, str]) -> None:
        owner = _Owner(level, key := _key(tags), self._caller.get())
        if "conversation" not in tags:
            self._own.set(owner)
        self._waiting[key] = owner.notice
        if len(self._waiting) > _MAX_WAITING:
            self._waiting.popitem(last=False)

    def notice_for(self, tags: Mapping[str, str]) -> Notice | None:
        """The notice for a request that starts now, under these `context()` tags."""
        if not (caller := self._caller.get()):
            self._caller.set(object())
        if (owner := self._own.get()) and not owner.notice.used:
            return owner.notice
        notice = self._waiting.get(_key(tags)) if self._waiting else None
        if not notice or "conversation" in tags:
            return notice
        is_for_another = caller and notice.caller and caller is not notice.caller
        return notice if notice.orphaned and not is_for_another else None

    def use_up(self, notice: Notice) -> None:
        notice.used = True
        if self._waiting.get(notice.key) is notice:
            self._waiting.pop(notice.key, None)


def _key(tags: Mapping[str, str]) -> Hashable:
    if "conversation" in tags:
        return tags.get("project"), tags["conversation"], tags.get("agent")
    return frozenset(tags.items())
