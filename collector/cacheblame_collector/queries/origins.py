"""Where a stored request came from, with links to the project's repository and traces."""

import msgspec

from cacheblame.model.call_site import CallSite, Frame, call_site_of
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.links import Links, fill, read_links
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store


class LinkedFrame(Frame, frozen=True):
    url: str | None = None


class RequestOrigin(msgspec.Struct, frozen=True):
    """A URL is None unless the project has a template for it."""

    frames: list[LinkedFrame]  # innermost first
    libraries: tuple[str, ...]
    release_url: str | None
    trace_id: str | None
    trace_url: str | None


def links(store: Store, project: str) -> Links:
    with store.read() as connection:
        return read_links(connection, project)


def origin_of(snapshot: Snapshot, loader: Loader) -> RequestOrigin:
    templates = read_links(loader.bulk.connection, loader.bulk.project)
    site, release = call_site_of(snapshot, loader.text) or CallSite(), snapshot.tags.get("release")
    frames = [
        LinkedFrame(each.path, each.line, each.function, url)
        for each in site.frames
        for url in [fill(templates.source_url, release=release, path=each.path, line=each.line)]
    ]
    return RequestOrigin(
        frames=frames,
        libraries=site.libraries,
        release_url=fill(templates.release_url, release=release),
        trace_id=snapshot.trace_id or None,
        trace_url=fill(templates.trace_url, trace_id=snapshot.trace_id),
    )
