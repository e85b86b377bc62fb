"""The time range that a page shows."""

from collections.abc import Callable
from dataclasses import dataclass

from cacheblame.parsing.times import DAY_US, HOUR_US, MINUTE_US, parse_time
from cacheblame_collector.queries.ranges import round_down, round_up
from cacheblame_collector.queries.results import Extent
from cacheblame_dashboard.urls import PageUrl, PageUrlError

PRESETS = {
    "1h": ("Last hour", HOUR_US),
    "24h": ("Last 24 hours", DAY_US),
    "3d": ("Last 3 days", 3 * DAY_US),
    "7d": ("Last 7 days", 7 * DAY_US),
    "30d": ("Last 30 days", 30 * DAY_US),
    "90d": ("Last 90 days", 90 * DAY_US),
}


@dataclass(frozen=True)
class Period:
    name: str  # a preset's, "all" or "custom"
    since_us: int
    until_us: int

    @property
    def length_us(self) -> int:
        return self.until_us - self.since_us

    @property
    def previous(self) -> "Period":
        return Period("custom", max(0, self.since_us - self.length_us), self.since_us)


def period_of(url: PageUrl, now_us: int, extent: Extent | None, has_requests: Callable[[Period], bool]) -> Period:
    """The range that the URL asks for, or else one that holds data."""
    first, last = (extent.first_us, extent.last_us) if extent else (now_us, now_us)
    if url.get("from") or url.get("to"):
        since, until = _time(url, "from", first), _time(url, "to", max(now_us, last) + 1)
        return _covering("custom", min(since, until), max(since + 1, until))
    name = url.choice("range", [*PRESETS, "all"]) or _default(now_us, first, last, has_requests)
    return _covering(name, first, last + 1) if name == "all" else _preset(name, now_us)


def _default(now_us: int, first: int, last: int, has_requests: Callable[[Period], bool]) -> str:
    """The last week, or less if that holds everything, or all time if the last week would miss the latest data."""
    week = _preset("7d", now_us)
    if not week.since_us <= last < week.until_us:
        wrong_clock = last > now_us + 30 * DAY_US  # such a request must not stretch the range for years
        return "7d" if wrong_clock and has_requests(week) else "all"
    return next((name for name in ("1h", "24h") if first >= _preset(name, now_us).since_us), "7d")


def _preset(name: str, now_us: int) -> Period:
    return _covering(name, now_us - PRESETS[name][1], now_us + 1)


def _covering(name: str, since_us: int, until_us: int) -> Period:
    """In whole minutes, which are the grain of the rollups."""
    return Period(name, round_down(since_us, MINUTE_US), round_up(until_us, MINUTE_US))


def _time(url: PageUrl, name: str, default: int) -> int:
    try:
        return parse_time(value) if (value := url.get(name)) else default
    except ValueError:
        raise PageUrlError(f"“{name}” must be a time such as 2027-01-02T10:00:00Z.") from None
