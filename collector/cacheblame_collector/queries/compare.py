"""Two releases side by side."""

from msgspec.structs import replace

from cacheblame_collector.db.store import Store
from cacheblame_collector.queries import findings, traffic
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.prompt_changes import prompt_changes
from cacheblame_collector.queries.releases import releases
from cacheblame_collector.queries.results import Comparison, Side
from cacheblame_detector.diff.parts import Detail
from cacheblame_detector.formatting import short_release


def compare(store: Store, where: Filter, before: str, after: str, detail: Detail = "short") -> Comparison:
    filters = [replace(where, release=_full_name(store, where.project, each)) for each in (before, after)]
    old, new = (_side(store, each) for each in filters)
    extra = _change(old.cost_per_request_usd, new.cost_per_request_usd)
    with store.read() as connection:
        changes, unmatched = prompt_changes(connection, filters[0], filters[1], detail)
    return Comparison(
        before=old,
        after=new,
        hit_rate_change=_change(old.summary.hit_rate, new.summary.hit_rate),
        cost_per_request_change_usd=extra,
        cost_change_usd=None if extra is None else extra * (new.summary.requests - new.summary.unpriced_requests),
        changes=changes,
        unmatched_workloads=unmatched,
    )


def _full_name(store: Store, project: str | None, release: str) -> str:
    """Commits are shown abbreviated, so a release may be named that way."""
    known = traffic.tag_values(store, project, Filter().period)["release"]
    commits = [each for each in known if each.startswith(release) and release.startswith(short_release(each))]
    return commits[0] if len(commits) == 1 else release


def _side(store: Store, where: Filter) -> Side:
    summary = traffic.summary(store, where)
    if not summary.requests:
        known = [short_release(each.release) for each in releases(store, Filter(project=where.project))][-10:]
        hint = f"The latest releases are {', '.join(known)}." if known else "No request has a release tag."
        raise NotFoundError(f"No request of the release {where.release!r} matches. {hint}")
    priced = summary.requests - summary.unpriced_requests
    cost, lost = (usd / priced if priced and usd is not None else None for usd in (summary.cost_usd, summary.lost_usd))
    return Side(where.release or "", summary, cost, lost, findings.losses(store, where))


def _change(old: float | None, new: float | None) -> float | None:
    return None if old is None or new is None else new - old
