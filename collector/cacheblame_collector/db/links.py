"""A project's URL templates, by which pages link to its repository and its traces."""

import re
from urllib.parse import quote

import msgspec
from sqlalchemy import Connection, select

from cacheblame_collector.db.projects import lock_project, update_project
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import projects

PLACEHOLDERS = {"source_url": ("release", "path", "line"), "release_url": ("release",), "trace_url": ("trace_id",)}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
# The host is fixed, so that a value from traffic cannot choose where a link leads.
_TEMPLATE = re.compile(r"https?://[\w.:\[\]-]+[/?#][!-~]*", re.ASCII)
MAX_TEMPLATE_LENGTH = 2_000


class Links(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each is empty, or a URL with placeholders. Raises `ValueError`."""

    source_url: str = ""  # a line of a file: {release}, {path} and {line}
    release_url: str = ""  # a commit or tag: {release}
    trace_url: str = ""  # {trace_id}

    def __post_init__(self) -> None:
        for name, allowed in PLACEHOLDERS.items():
            if template := getattr(self, name):
                if len(template) > MAX_TEMPLATE_LENGTH or not _TEMPLATE.fullmatch(template):
                    raise ValueError(f"{name} must be an http:// or https:// URL, with no placeholder in its host")
                if not (used := set(_PLACEHOLDER.findall(template))) or not used <= set(allowed):
                    names = ", ".join(f"{{{each}}}" for each in allowed)
                    raise ValueError(f"{name} must hold a placeholder, and may hold only {names}")


def fill(template: str, **values: object) -> str | None:
    """None if there is no template, or a value that it needs is missing or could lead out of its path."""
    texts = {name: str(values[name] or "") for name in _PLACEHOLDER.findall(template)}
    if not template or any(not text or ".." in text.split("/") for text in texts.values()):
        return None
    return _PLACEHOLDER.sub(lambda found: quote(texts[found[1]], errors="replace"), template)


def read_links(connection: Connection, project: str) -> Links:
    stored = connection.scalar(select(projects.c.links).where(projects.c.project == project))
    return msgspec.json.decode(stored, type=Links) if stored else Links()


def set_links(store: Store, project: str, links: Links) -> None:
    with store.write() as connection:
        lock_project(connection, project)
        update_project(connection, project, links=msgspec.json.encode(links).decode())
