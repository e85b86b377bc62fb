"""Episodes: an incident stops when its workload goes on without it, and a later finding starts the next episode.

Silence alone proves nothing, since the workload may be idle. So everything here is measured in the workload's own
requests. They are counted in quarters of an hour, which is what the service keeps.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from cacheblame.parsing.times import DAY_US, MINUTE_US
from cacheblame_detector.formatting import dollars, short_release

SLOT_US = 15 * MINUTE_US
RATE_WINDOW_US = 7 * DAY_US  # the traffic this long before and after a stop gives its monthly saving

MIN_REQUESTS = 10
# The healthy requests must be enough for this many findings at the episode's rate. By chance that happens under 1%.
_MISSED_FINDINGS = 5
# They must also outlast, this many times, any pause after which the fault came back though no release had ended it.
_PAUSES = 3
_QUIET_US = 2 * SLOT_US
# Only a regular fault is missed that soon, or shows that a release ended it. Any other must stay away for a day. It
# takes this many findings and, where idle time or the provider is the cause, this share of the workload's requests.
_REGULAR_FINDINGS, _REGULAR_SHARE = 3, 0.1


class Episode(msgspec.Struct, frozen=True, kw_only=True):
    first_seen: str | None
    last_seen: str | None
    release: str | None  # this and `source` are those of its first finding
    source: str | None
    findings: int = 0
    lost_tokens: int = 0
    lost_usd: float | None = None
    unpriced_findings: int = 0  # which the dollars leave out
    stopped: bool = False  # its workload went on without it
    stopped_with: str | None = None  # the release that the workload went on with, if that never had the fault
    monthly_saving_usd: float | None = None  # by its stopping
    resolved_at: str | None = None  # when someone resolved it

    @property
    def ended(self) -> bool:
        return self.stopped or self.resolved_at is not None


class Count(NamedTuple):
    """The requests of a workload, or the findings of an incident, in one slot and release."""

    slot_us: int
    release: str
    number: int


class Stop(NamedTuple):
    until_us: int  # the end of the slot that has the episode's last finding
    release: str | None
    monthly_factor: float | None  # times the episode's loss gives what it would have lost in a month

    def mark(self, episode: Episode) -> Episode:
        saving = None
        if episode.lost_usd is not None and self.monthly_factor is not None:
            saving = round(episode.lost_usd * self.monthly_factor, 6)
        return msgspec.structs.replace(episode, stopped=True, stopped_with=self.release, monthly_saving_usd=saving)


def slot_of(time_us: int) -> int:
    return time_us - time_us % SLOT_US


def can_have_stopped(first_seen_us: int, latest_slot_us: int) -> bool:
    """A quick test that spares `stops` the incidents whose workload has hardly gone on since they began."""
    return latest_slot_us - slot_of(first_seen_us) >= _QUIET_US


def stops(findings: Iterable[Count], requests: Iterable[Count], owner: str) -> list[Stop]:
    """The points, in order, at which an incident stopped."""
    traffic, misses = _Traffic(requests), _Traffic(findings)
    slots = sorted(set(misses.slots))
    found: list[Stop] = []
    episode, longest_pause = _Episode(owner), 0
    for slot, next_slot in zip(slots, [*slots[1:], 2**62], strict=False):
        episode.add(slot, misses.between(slot, slot + SLOT_US), traffic.between(slot, slot + SLOT_US))
        healthy = traffic.between(slot + SLOT_US, next_slot)
        has_stopped, release = episode.stops_in(healthy, longest_pause)
        if release is None:
            longest_pause = max(longest_pause, _total(healthy))
        if has_stopped:
            earliest_us = found[-1].until_us if found else 0
            found.append(Stop(slot + SLOT_US, release, episode.monthly_factor(traffic, release, earliest_us)))
            episode = _Episode(owner)
        else:
            episode.requests += _total(healthy)
    return found


def describe(episodes: Sequence[Episode], day_of: Callable[[str], str] = lambda time: time[:10]) -> str | None:
    """How an incident stopped or came back, in a sentence. None while its first episode goes on."""

    def on(time: str | None) -> str:
        return f" on {day_of(time)}" if time else ""

    last = episodes[-1]
    if last.stopped:
        how = (
            f"with release {short_release(last.stopped_with)}"
            if last.stopped_with
            else "and its workload went on without it"
        )
        about = "at least" if last.unpriced_findings else "about"
        saving = f", which saves {about} {dollars(last.monthly_saving_usd)} a month" if last.monthly_saving_usd else ""
        return f"It stopped{on(last.last_seen)} {how}{saving}."
    if last.resolved_at:
        return f"It was resolved by hand{on(last.resolved_at)}."
    if len(episodes) > 1:
        release = f" with release {short_release(last.release)}" if last.release else ""
        source = f" in {last.source}" if last.source else ""
        return f"It came back{on(last.first_seen)}{release}{source}."
    return None


def _total(counts: Iterable[Count]) -> int:
    return sum(count.number for count in counts)


class _Traffic:
    def __init__(self, counts: Iterable[Count]) -> None:
        self._counts = sorted(counts)
        self.slots = [count.slot_us for count in self._counts]

    def between(self, since_us: int, until_us: int) -> list[Count]:
        return self._counts[bisect_left(self.slots, since_us) : bisect_right(self.slots, until_us - 1)]


class _Episode:
    """The episode so far, while the slots are read in order."""

    def __init__(self, owner: str) -> None:
        self.least_share = 0 if owner == "app" else _REGULAR_SHARE
        self.first_slot = self.last_slot = self.findings = self.requests = 0
        self.releases: set[str] = set()

    def add(self, slot_us: int, findings: list[Count], requests: list[Count]) -> None:
        self.first_slot, self.last_slot = self.first_slot if self.findings else slot_us, slot_us
        self.findings += _total(findings)
        self.requests += _total(requests)
        self.releases.update(count.release for count in findings)

    @property
    def is_regular(self) -> bool:
        return self.findings >= max(_REGULAR_FINDINGS, self.least_share * self.requests)

    def stops_in(self, healthy: list[Count], longest_pause: int) -> tuple[bool, str | None]:
        """Whether these requests show that it has stopped, and with which release."""
        needed = max(MIN_REQUESTS, _MISSED_FINDINGS * self.requests / self.findings, _PAUSES * longest_pause)
        by_release, quiet_us = Counter[str](), _QUIET_US if self.is_regular else DAY_US
        for count in healthy:
            by_release[count.release] += count.number
            if by_release.total() >= needed and count.slot_us - self.last_slot >= quiet_us:
                release, _ = by_release.most_common(1)[0]
                return True, release if release and self.is_regular and release not in self.releases else None
        return False, None

    def monthly_factor(self, traffic: _Traffic, stopped_with: str | None, earliest_us: int) -> float | None:
        """A month of the workload's requests, divided by those that the fault could have hit. Needs a day of them."""
        until_us = self.last_slot + SLOT_US
        around = traffic.between(until_us - RATE_WINDOW_US, until_us + RATE_WINDOW_US)
        span_us = around[-1].slot_us + SLOT_US - around[0].slot_us if around else 0
        if stopped_with:  # a fault that struck once was there for as long as its release
            since_us = min(self.first_slot, max(earliest_us, until_us - RATE_WINDOW_US))
            lifetime = traffic.between(since_us, until_us + RATE_WINDOW_US)
            exposed = _total(count for count in lifetime if count.release in self.releases)
        else:  # a short burst that passed by itself says nothing of a month
            exposed = self.requests if self.is_regular and until_us - self.first_slot >= DAY_US else 0
        return _total(around) * 30 * DAY_US / span_us / exposed if exposed and span_us >= DAY_US else None
