"""A page's URL. It holds all of the page's state, so every view can be shared as a link."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

from cacheblame_collector.queries.filters import TAGS

Choice = TypeVar("Choice", bound=str)

# These follow the viewer from page to page; other parameters belong to one page.
_CARRIED = ("project", "range", "from", "to", *TAGS, "tag")
# These say how far the reader has paged through a list.
_PAGING = re.compile(r"(.*_)?(page|cursor|trail)")


class PageUrlError(ValueError):
    """A parameter of the URL is missing or invalid. The message is shown to the viewer."""


@dataclass(frozen=True)
class PageUrl:
    path: str
    params: Mapping[str, str]
    origin: str = ""  # the service, as the viewer reaches it

    @classmethod
    def parse(cls, url: str) -> "PageUrl":
        try:
            parts = urlsplit(url)
        except ValueError:
            raise PageUrlError("The address is not a URL.") from None
        # PostgreSQL refuses NUL, so no stored name holds one.
        params = {name: value.replace("\0", "\ufffd") for name, value in parse_qsl(parts.query)}
        return cls("/" + parts.path.strip("/"), params, f"{parts.scheme}://{parts.netloc}")

    def get(self, name: str) -> str | None:
        return self.params.get(name)

    def choice(self, name: str, choices: Collection[Choice]) -> Choice | None:
        value = self.params.get(name)
        chosen = next((choice for choice in choices if choice == value), None)
        if value and not chosen:
            raise PageUrlError(f"“{name}” must be one of: {', '.join(choices)}.")
        return chosen

    def required(self, name: str) -> str:
        if name not in self.params:
            raise PageUrlError(f"The address has no “{name}”.")
        return self.params[name]

    def page_number(self, name: str = "page") -> int:
        value = self.params.get(name, "1")
        if not (value.isdecimal() and len(value) < 7 and int(value) > 0):
            raise PageUrlError(f"“{name}” must be a number from 1 to 999,999.")
        return int(value)

    def changed(self, changes: Mapping[str, str | None]) -> str:
        """A link to this page with other parameters (None removes one), from the top of its lists."""
        kept = {name: value for name, value in self.params.items() if not _PAGING.fullmatch(name)}
        return _link(self.path, {**kept, **changes})

    def in_place(self, changes: Mapping[str, str | None]) -> str:
        """Like `changed`, but every list stays on its page."""
        return _link(self.path, {**self.params, **changes})

    def unfiltered(self) -> str:
        """A link to this page for all time, with no filter but the project."""
        return _link(self.path, {"project": self.get("project"), "in": self.get("in"), "range": "all"})

    def to(self, path: str, **params: str | None) -> str:
        """A link to another page, with the same project, time range and filters."""
        return _link(path, {name: self.get(name) for name in _CARRIED} | params)


def _link(path: str, params: Mapping[str, str | None]) -> str:
    query = urlencode({name: value for name, value in params.items() if value}, safe=":")
    return f"{path}?{query}" if query else path
