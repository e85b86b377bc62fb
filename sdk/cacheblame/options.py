"""Where a watched client's calls go, and the tags that they start with."""

import os
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from cacheblame.capture.tags import tag_text
from cacheblame.model.content import CONTENT_LEVELS, Content
from cacheblame.model.vocabulary import DEFAULT_PROJECT, LONGEST_LABEL

if TYPE_CHECKING:
    from cacheblame.transport.http import Collector

DEFAULT_CONTENT = "prompts"
SPOOL_VARIABLE = "CACHEBLAME_RUN_SPOOL"


class Options(NamedTuple):
    url: str | None
    key: str | None
    content: Content
    tags: dict[str, str]
    spool: str | None  # under `cacheblame run`, the folder from which that takes the records
    sends: bool  # whether this process sends them to the collector itself

    @property
    def project(self) -> str:
        return self.tags["project"]

    @property
    def collector(self) -> "Collector":
        """Raises `ValueError` if the URL or key is malformed."""
        return _collector(self.url, self.key)


def read_options(**given: str | None) -> Options:
    """Takes what is not given from the environment. Raises `TypeError` or `ValueError` for a bad value."""
    for name, value in given.items():
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{name} must be a string, not {type(value).__name__}")

    def setting(name: str) -> str | None:
        return given.get(name) or os.environ.get(f"CACHEBLAME_{name.upper()}", "").strip() or None

    content = (setting("content") or DEFAULT_CONTENT).lower()
    if content not in CONTENT_LEVELS:
        raise ValueError(f"content (or CACHEBLAME_CONTENT) must be none, prompts or all, not {content!r}")
    tags = {"project": DEFAULT_PROJECT}
    for name in ("project", "environment", "release", "source"):
        if value := given.get(name) if name == "source" else setting(name):
            if len(value) > LONGEST_LABEL:
                raise ValueError(f"{name} is longer than {LONGEST_LABEL} characters")
            tags[name] = tag_text(value)
    spool = os.environ.get(SPOOL_VARIABLE) or None
    # Under `cacheblame run`, a program that names a collector in its code still reaches that one.
    sends = not spool or bool(given.get("url") or given.get("key"))
    if sends:
        _collector(setting("url"), setting("key"))  # to fail now rather than at the first call
    return Options(setting("url"), setting("key"), content, tags, spool, sends)


@cache
def _collector(url: str | None, key: str | None) -> "Collector":
    """One for each address and key, so that the clients which use it share a sender."""
    from cacheblame.transport.http import DEFAULT_URL, Collector, CollectorError

    try:
        return Collector(url or DEFAULT_URL, key, timeout=15)
    except CollectorError as error:
        raise ValueError(str(error)) from None
