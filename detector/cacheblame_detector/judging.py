"""Judges calls that are in memory. A verdict depends only on earlier calls, so any stretch can be judged by itself."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from cacheblame.model.events import Limits
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_detector.baseline.history import MemoryHistory
from cacheblame_detector.baseline.index_keys import IndexKeys
from cacheblame_detector.detector import DEFAULT_LIMITS, Detector
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.results import Finding, Verdict

T = TypeVar("T")

EXAMPLES = 3  # of an incident's findings
_MISSES_FOR_A_CORE = 200  # a miss between recorded prompts takes twenty times as long to judge as a hit

Verdicts = Iterator[tuple[Snapshot, Verdict]]
_Portable = list[tuple[Verdict, Position | None]]  # a baseline stands as its position, which is quick to send


class Cores(Protocol):
    """Where work can be done at the same time."""

    count: int

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        """Returns a function that waits for the result, which other work that is started later may call."""


class OneCore:
    count = 1

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        return work


class Judging(NamedTuple):
    calls: Sequence[Snapshot]  # in order of position
    detector: Detector
    limits: Limits = DEFAULT_LIMITS
    predict: bool = False  # from the requests alone
    every_diff: bool = True  # if not, only an incident's first `EXAMPLES` findings and its costliest are sure of one

    def verdicts(self, start: int = 0, stop: int | None = None) -> Verdicts:
        """The calls from index `start` to `stop`, each with its verdict."""
        calls, detector, limits, predict, every_diff = self
        histories: dict[str, MemoryHistory] = defaultdict(MemoryHistory)
        examples = _Examples()
        for index, call in enumerate(calls[:stop]):
            history, keys = histories[call.project], IndexKeys(call)
            history.keep_texts(call)
            if index >= start:
                verdict = detector.predict(call, history) if predict else detector.judge(call, history, limits, keys)
                if verdict.finding and verdict.baseline and (every_diff or examples.take(verdict.finding)):
                    diff = build_diff(verdict.baseline, call, history.text)
                    verdict = replace(verdict, finding=verdict.finding.with_diff(diff))
                yield call, verdict
            history.add(call, keys.listed())

    def shared_out(self, start: int, stop: int, cores: Cores) -> Verdicts:
        """The same verdicts. If many will be slow, later stretches are begun at once on other cores."""
        misses = sum(1 for call in self.calls[start:stop] if not call.usage.cache_read_tokens and call.all_messages)
        parts = max(min(cores.count, misses // _MISSES_FOR_A_CORE), 1)
        first, *later = pairwise(start + (stop - start) * number // parts for number in range(parts + 1))
        started = [self._received(each[0], cores.start(partial(self._portable, *each))) for each in later]
        return chain(self.verdicts(*first), *started)

    def _portable(self, start: int, stop: int) -> _Portable:
        judged = (verdict for _, verdict in self.verdicts(start, stop))
        return [(replace(each, baseline=None), each.baseline.position if each.baseline else None) for each in judged]

    def _received(self, start: int, wait: Callable[[], _Portable]) -> Verdicts:
        for index, (verdict, position) in enumerate(wait(), start):
            baseline = self.calls[bisect_left(self.calls, position, key=attrgetter("position"))] if position else None
            yield self.calls[index], replace(verdict, baseline=baseline)


class _Examples:
    """Picks the findings that a report for people can show: each incident's first few, and its costliest."""

    def __init__(self) -> None:
        self._seen = Counter[str]()
        self._costliest: dict[str, tuple[float, int]] = {}

    def take(self, finding: Finding) -> bool:
        id = finding.incident_id
        self._seen[id] += 1
        if is_costliest := id not in self._costliest or costliness(finding) > self._costliest[id]:
            self._costliest[id] = costliness(finding)
        return is_costliest or self._seen[id] <= EXAMPLES


def costliness(finding: Finding) -> tuple[float, int]:
    return finding.cost_usd or 0, finding.lost_tokens
