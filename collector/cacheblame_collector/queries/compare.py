"""Two releases side by side."""

from collections.abc import Iterator

from msgspec.structs import replace
from sqlalchemy import Connection, select

from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import OTHER
from cacheblame_collector.queries import findings, traffic
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.extents import outermost_minutes
from cacheblame_collector.queries.filters import Filter, matching, one, within
from cacheblame_collector.queries.references import position_of
from cacheblame_collector.queries.results import Comparison, PromptChange, Side
from cacheblame_collector.queries.rollup_sources import USAGE
from cacheblame_collector.queries.sums import sums
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.diff.compare import dimension_states
from cacheblame_detector.diff.unified import unified_text

_MAX_SOURCES = 12


def compare(store: Store, where: Filter, before: str, after: str) -> Comparison:
    filters = replace(where, release=before), replace(where, release=after)
    old, new = (_side(store, each) for each in filters)
    extra = _change(old.cost_per_request_usd, new.cost_per_request_usd)
    with store.read() as connection:
        changes = list(_prompt_changes(store, connection, *filters))
    return Comparison(
        before=old,
        after=new,
        hit_rate_change=_change(old.summary.hit_rate, new.summary.hit_rate),
        cost_per_request_change_usd=extra,
        cost_change_usd=None if extra is None else extra * (new.summary.requests - new.summary.unpriced_requests),
        changes=changes,
    )


def _side(store: Store, where: Filter) -> Side:
    summary = traffic.summary(store, where)
    if not summary.requests:
        known = [each.release for each in traffic.releases(store, Filter(project=where.project))][-10:]
        hint = f"The latest releases are {', '.join(known)}." if known else "No request has a release tag."
        raise NotFoundError(f"No request of the release {where.release!r} matches. {hint}")
    priced = summary.requests - summary.unpriced_requests
    cost, lost = (usd / priced if priced and usd is not None else None for usd in (summary.cost_usd, summary.lost_usd))
    return Side(where.release or "", summary, cost, lost, findings.losses(store, where))


def _change(old: float | None, new: float | None) -> float | None:
    return None if old is None or new is None else new - old


def _prompt_changes(store: Store, connection: Connection, before: Filter, after: Filter) -> Iterator[PromptChange]:
    """Each source has a prompt of its own, so each is compared with itself, the busiest first."""
    old, new = (sums(connection, USAGE, each, (), ["project", "source"]) for each in (before, after))
    busiest = sorted(new, key=lambda key: (-new[key]["requests"], key))
    shared = [key for key in busiest if key in old and key[1] != OTHER][:_MAX_SOURCES]
    for project in sorted({key[0] for key in old} & {key[0] for key in busiest[:_MAX_SOURCES] + shared}):
        # A source is by default a function's name, which a release may change: then whole projects are compared.
        sources: list[str | None] = [source for its_project, source in shared if its_project == project] or [None]
        loader = Loader(connection, project)
        heads = (_heads(connection, loader, replace(each, project=project), sources) for each in (before, after))
        for source, first, second in zip(sources, *heads, strict=True):
            if first and second and (diff := build_diff(first, second, loader.text)):
                changed = [name for name, state in dimension_states(first, second).items() if state == "changed"]
                yield PromptChange(project, source or "", changed, unified_text(diff), diff)


def _heads(connection: Connection, loader: Loader, where: Filter, sources: list[str | None]) -> list[Snapshot | None]:
    """Each source's latest request, without what differs from one conversation to the next."""
    requests = tables.requests
    since, until = where.period
    ends = {
        source: min(minute + tables.MINUTE_US, until)
        for source, minute in outermost_minutes(connection, where, "source", latest=True).items()
    }
    latest = select(*requests.c["time_us", "tiebreak"]).order_by(requests.c.time_us.desc(), requests.c.tiebreak.desc())
    latest = latest.where(*matching(requests, {**where.row_match, "project": one(where.project)})).limit(1)
    positions = []
    for source in sources:
        end = max(ends.values(), default=until) if source is None else ends.get(source, until)
        own = latest.where(*matching(requests, {"source": one(source)}), within(requests.c.time_us, since, end))
        positions.append(next(map(position_of, connection.execute(own).all()), None))
    loaded = loader.snapshots([position for position in positions if position])
    return [position and replace(loaded[position], messages=None, scope={}) for position in positions]
