"""Where a watched client's calls go, and the tags that they start with."""

import os
from functools import cache
from typing import NamedTuple

from cacheblame.capture.tags import tag_text
from cacheblame.model.content import CONTENT_LEVELS, Content
from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame.parsing.values import LONGEST_LABEL
from cacheblame.transport.http import DEFAULT_URL, Collector, CollectorError


class Options(NamedTuple):
    collector: Collector
    content: Content
    tags: dict[str, str]

    @property
    def project(self) -> str:
        return self.tags["project"]


def read_options(**given: str | None) -> Options:
    """Takes what is not given from the environment. Raises `TypeError` or `ValueError` for a bad value."""
    for name, value in given.items():
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{name} must be a string, not {type(value).__name__}")

    def setting(name: str) -> str | None:
        return given.get(name) or os.environ.get(f"CACHEBLAME_{name.upper()}", "").strip() or None

    content = (setting("content") or "prompts").lower()
    if content not in CONTENT_LEVELS:
        raise ValueError(f"content (or CACHEBLAME_CONTENT) must be none, prompts or all, not {content!r}")
    tags = {"project": DEFAULT_PROJECT}
    for name in ("project", "environment", "release", "source"):
        if value := given.get(name) if name == "source" else setting(name):
            if len(value) > LONGEST_LABEL:
                raise ValueError(f"{name} is longer than {LONGEST_LABEL} characters")
            tags[name] = tag_text(value)
    try:
        return Options(_collector(setting("url") or DEFAULT_URL, setting("key")), content, tags)
    except CollectorError as error:
        raise ValueError(str(error)) from None


@cache
def _collector(url: str, key: str | None) -> Collector:
    """One for each address and key, so that the clients which use it share a sender."""
    return Collector(url, key, patience_seconds=0, timeout=15)
