"""Previous and Next, for lists of known length and for those that are read by cursor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from dash.development.base_component import Component

from cacheblame_dashboard.parts.elements import box, link, text
from cacheblame_dashboard.urls import PageUrl
from cacheblame_detector.formatting import counted

Row = TypeVar("Row")
PAGE_ROWS = 25
_MAX_TRAIL = 20  # cursors that a URL remembers; from further back, Previous goes to the first page


@dataclass(frozen=True)
class Paging:
    url: PageUrl
    total: int
    size: int = PAGE_ROWS
    parameter: str = "page"  # where a page has several lists, each has its own, ending in "_page"
    default: int = 1

    @property
    def number(self) -> int:
        """A page past the end, as after its last row was resolved, is the last page."""
        asked = self.url.page_number(self.parameter) if self.url.get(self.parameter) else self.default
        return min(asked, self._last)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def _last(self) -> int:
        return max(-(-self.total // self.size), 1)

    def of(self, rows: Sequence[Row]) -> Sequence[Row]:
        return rows[self.start : self.start + self.size]

    def pager(self, noun: str) -> Component | None:
        end = min(self.start + self.size, self.total)
        return self.pager_saying(f"{self.start + 1:,} to {end:,} of {counted(self.total, noun)}")

    def pager_saying(self, note: str) -> Component | None:
        if self._last == 1:
            return None
        back, onward = (
            self.url.in_place({self.parameter: str(number)}) if 1 <= number <= self._last else None
            for number in (self.number - 1, self.number + 1)
        )
        return box("pager", text("muted", note), _page_link("Previous", back), _page_link("Next", onward))


def cursor_pager(url: PageUrl, next_cursor: str | None) -> Component | None:
    """Cursors only lead forwards, so the URL keeps a trail of those that led here."""
    cursor = url.get("cursor")
    if not (next_cursor or cursor):
        return None
    trail = (url.get("trail") or "").split()

    def to(cursors: list[str]) -> str:
        return url.in_place({"cursor": cursors[-1] if cursors else None, "trail": " ".join(cursors[-_MAX_TRAIL:-1])})

    return box(
        "pager",
        _page_link("First", to([])) if trail else None,
        _page_link("Previous", cursor and to(trail)),
        _page_link("Next", next_cursor and to([*trail, *filter(None, [cursor]), next_cursor])),
    )


def _page_link(label: str, href: str | None) -> Component:
    return link(label, href, "button") if href else text("button disabled", label)
