"""Single requests, and the difference between any two."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, Row, select

from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import DIMENSIONS, Position, Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import finding_json, unpack_snapshots
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.projects import read_limits
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.events import EVENT_ROWS, event_of
from cacheblame_collector.queries.fetching import fetch
from cacheblame_collector.queries.filters import TAGS, Filter
from cacheblame_collector.queries.findings import finding_from
from cacheblame_collector.queries.origins import origin_of
from cacheblame_collector.queries.paging import newest
from cacheblame_collector.queries.references import at, key_of, locate
from cacheblame_collector.queries.results import Page, Request, RequestDetail, RequestDiff
from cacheblame_collector.queries.rollup_sources import USAGE, same_request
from cacheblame_collector.queries.strip import strip_of
from cacheblame_detector.budgets import compaction_line, composition
from cacheblame_detector.diff.build import appended_blocks, build_diff, diff_of_added
from cacheblame_detector.diff.compare import differences, dimension_states
from cacheblame_detector.diff.parts import Detail
from cacheblame_detector.diff.unified import unified_text
from cacheblame_detector.results import NOT_FLAGGED_TEXT, RELATION_TEXT, Finding, time_of

_SHOWN = ("project", "time_us", "tiebreak", "id", "conversation", "agent", *TAGS, "cost_usd", "context_tokens", "body")
REQUEST_ROWS = select(*tables.requests.c[_SHOWN], tables.findings.c.body.label("finding")).outerjoin(
    tables.findings, same_request(tables.findings, tables.requests)
)


class _Opened(NamedTuple):
    request: Request
    snapshot: Snapshot
    loader: Loader
    position: Position


def requests(store: Store, where: Filter, cursor: str | None = None, limit: int = 100) -> Page[Request]:
    """Newest first."""
    with store.read() as connection:
        rows, cursor = newest(connection, USAGE, REQUEST_ROWS, where, cursor, limit)
        return Page(requests_of(store, connection, rows), cursor)


def request(store: Store, project: str | None, name: str) -> RequestDetail:
    with store.read() as connection:
        new = _named(store, connection, project, name)
        verdict = _verdict(connection, new)
        old = _baseline(store, connection, verdict)
        shown, finding = new.request, new.request.finding
        if finding:
            shown = replace(shown, finding=finding.with_diff(new.loader.finding_diff(new.position) or ()))
        origin = origin_of(new.snapshot, new.loader)
        own_events = EVENT_ROWS.where(at(tables.budget_events, shown.project, new.position))
        events = sorted(fetch(connection, own_events), key=lambda row: (row.kind, row.location or "", row.id))
    relation, not_flagged = (verdict.relation, verdict.not_flagged) if verdict else (None, None)
    return RequestDetail(
        request=shown,
        baseline=old.request if old else None,
        relation=relation,
        why_compared=RELATION_TEXT[relation] if relation else None,
        not_flagged=not_flagged,
        why_not_flagged=NOT_FLAGGED_TEXT[not_flagged] if not_flagged else None,
        dimensions=dict(dimension_states(old.snapshot, new.snapshot)) if old else _known_to_finding(finding),
        strip=strip_of(new.snapshot, finding),
        composition=composition(new.snapshot),
        diagnosis=new.snapshot.diagnosis or None,
        tags=new.snapshot.tags,
        origin=origin,
        events=[event_of(row) for row in events],
    )


def request_diff(
    store: Store,
    project: str | None,
    request: str,
    other: str | None = None,
    *,
    detail: Detail = "short",
    chronological: bool = False,
) -> RequestDiff:
    """The diff to `request` from `other`, by default its baseline. If `chronological`, from whichever came first."""
    with store.read() as connection:
        named = _named(store, connection, project, request)
        compared = (
            _named(store, connection, project, other)
            if other
            else _baseline(store, connection, _verdict(connection, named))
        )
        if compared is None:
            raise NotFoundError(f"The request {request!r} continues no stored request. Name one to compare it with.")
        old, new = (named, compared) if chronological and compared.position > named.position else (compared, named)

        def text(key: int) -> str | None:
            return new.loader.text(key) or old.loader.text(key)

        diff = build_diff(old.snapshot, new.snapshot, text, detail)
        appended = appended_blocks(old.snapshot, new.snapshot)
        return RequestDiff(
            old=old.request,
            new=new.request,
            dimensions=dict(dimension_states(old.snapshot, new.snapshot)),
            locations=[difference.location for difference in differences(old.snapshot, new.snapshot)],
            diff=unified_text(diff),
            diff_parts=diff,
            appended_messages=len({block.path.partition(".")[0] for block in appended}),
            appended_parts=diff_of_added(appended, text, detail),
        )


def requests_of(store: Store, connection: Connection, rows: Sequence[Row[Any]]) -> list[Request]:
    """Takes rows of REQUEST_ROWS."""
    limits = {project: read_limits(connection, project) for project in {row.project for row in rows}}
    promptless = unpack_snapshots([row.body for row in rows], lambda ids: dict.fromkeys({0, *ids}, EMPTY))
    found = []
    for row, outline in zip(rows, promptless, strict=True):
        key = key_of(row.time_us, row.tiebreak)
        place = {name: getattr(row, name) for name in ("project", "conversation", *TAGS)}
        found.append(
            Request(
                **place,
                id=row.id,
                key=key,
                time=time_of(outline),
                agent=row.agent,
                tags=outline.tags,
                usage=outline.usage,
                cost_usd=row.cost_usd,
                context_tokens=row.context_tokens,
                compaction_line=compaction_line(outline, store.detector.prices, limits[row.project]),
                finding=finding_from(finding_json(row.finding), **place, request_key=key) if row.finding else None,
            )
        )
    return found


def _named(store: Store, connection: Connection, project: str | None, name: str) -> _Opened:
    opened = _open(store, connection, *locate(connection, project, name))
    assert opened  # both were read in one transaction
    return opened


def _open(store: Store, connection: Connection, project: str, position: Position) -> _Opened | None:
    loader = Loader(connection, project)
    snapshot = loader.snapshot(position)
    rows = fetch(connection, REQUEST_ROWS.where(at(tables.requests, project, position)))
    return _Opened(requests_of(store, connection, rows)[0], snapshot, loader, position) if snapshot else None


def _verdict(connection: Connection, new: _Opened) -> Row[Any] | None:
    """None until the request has been judged."""
    own = at(tables.verdicts, new.request.project, new.position)
    return connection.execute(select(tables.verdicts).where(own)).first()


def _baseline(store: Store, connection: Connection, verdict: Row[Any] | None) -> _Opened | None:
    """None if the verdict names no baseline, or that request has been deleted."""
    if verdict is None or verdict.baseline_time_us is None:
        return None
    return _open(store, connection, verdict.project, Position(verdict.baseline_time_us, verdict.baseline_tiebreak))


def _known_to_finding(finding: Finding | None) -> dict[str, str]:
    return {name: "changed" if finding and name in finding.dimensions else "unknown" for name in DIMENSIONS}
