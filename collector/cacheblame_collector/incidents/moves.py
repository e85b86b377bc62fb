"""Carries an incident over when a newer detector gives its findings another incident id.

One incident may split into several, and several may merge into one. While stored requests are judged again,
`incident_moves` counts the findings that go from each old id to each new one. Old links follow those rows for good.
Once the whole project is done, `finish_moves` hands each old incident's state and history to its successors.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection, Row, and_, exists, func, select, update

from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.bulk import Bulk, added, replaced, update_with
from cacheblame_collector.db.codecs import pack_findings, unpack_finding
from cacheblame_collector.db.rows import FindingRow
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.sums import LossSums
from cacheblame_collector.db.tables import findings, incident_moves, incidents, loss_rollups, tag_loss_rollups, verdicts
from cacheblame_collector.db.transaction import project_transaction
from cacheblame_collector.incidents.episodes import reviewed
from cacheblame_detector.results import DETECTOR_VERSION

IncidentRow = Row[*tuple[Any, ...]]

_COUNT = update_with(incident_moves, **added("findings"), **replaced("finished"))
_LOSSES = LossSums.__struct_fields__
_KEPT = [column.name for column in incidents.c if column.name.startswith("kept_")]


def record_moves(bulk: Bulk, moves: Counter[tuple[str, str]]) -> None:
    """`moves` counts findings by their old and new incident id."""
    rows = [(*ids, count, False) for ids, count in moves.items()]
    bulk.insert_values(incident_moves, ("old_id", "new_id", "findings", "finished"), rows, _COUNT)


def finish_moves(store: Store, connection: Connection, project: str) -> None:
    """Call with the project locked."""
    unfinished = (incident_moves.c.project == project, ~incident_moves.c.finished)
    moves = select(incident_moves).where(*unfinished).order_by(incident_moves.c.findings.desc(), *incident_moves.c)
    stored = {row.id: row for row in connection.execute(select(incidents).where(incidents.c.project == project))}
    predecessors, successors = defaultdict(list), defaultdict(list)  # each has those with the most findings first
    for move in connection.execute(moves):
        predecessors[move.new_id].append(stored[move.old_id])
        successors[move.old_id].append(stored[move.new_id])
    for old_id, heirs in successors.items():
        if stored[old_id].findings and not _is_still_found(connection, stored[old_id]):
            _move_findings(store, connection, stored[old_id], heirs)
            _move_history(connection, stored[old_id], heirs)
    for new_id, olds in predecessors.items():
        if stored[new_id].detector_version == DETECTOR_VERSION:  # an incident that was there before keeps its state
            _inherit_state(connection, stored[new_id], olds)
    connection.execute(update(incident_moves).where(*unfinished).values(finished=True))


def _inherit_state(connection: Connection, new: IncidentRow, olds: Sequence[IncidentRow]) -> None:
    """Merged incidents are one fault, so muting or resolving any of them was meant for all."""
    # A few findings that were given another cause must not bring their old incident's mute with them.
    olds = [old for old in olds if old.cause == new.cause] or olds[:1]
    values: dict[str, object] = {}
    if new.state == "open":  # or someone has already dealt with it
        if any(old.state == "muted" and old.owner != "expected" for old in olds):
            values = {"state": "muted"}
        elif resolved_us := max(old.resolved_us or 0 for old in olds):
            values = {"state": "resolved", "resolved_us": resolved_us}  # `reviewed` finds out if it has regressed
    # What an alert has told under the old id is not told again.
    values["alerted_until_us"] = max(old.alerted_until_us for old in (new, *olds))
    if firing := [old.alerted_since_us for old in olds if old.alerted_episode == old.episode]:
        values |= {"alerted_episode": new.episode, "alerted_since_us": min(firing)}
    this = select(incidents).where(incidents.c.project == new.project, incidents.c.id == new.id)
    review = reviewed(connection, new.project, connection.execute(this).one()._asdict() | values)
    _update(connection, new, values | {"state": review["state"], "episodes": review["episodes"]})


def _is_still_found(connection: Connection, old: IncidentRow) -> bool:
    """Whether the current detector gave any finding this id."""
    same_request = and_(*(findings.c[name] == verdicts.c[name] for name in ("project", "time_us", "tiebreak")))
    its = (findings.c.project == old.project, findings.c.incident_id == old.id)
    current = verdicts.c.detector_version == DETECTOR_VERSION
    return bool(connection.scalar(select(exists().where(*its, same_request, current))))


def _heir(heirs: Sequence[IncidentRow], source: str) -> IncidentRow:
    return next((heir for heir in heirs if heir.first_source == source), heirs[0])


def _move_findings(store: Store, connection: Connection, old: IncidentRow, heirs: Sequence[IncidentRow]) -> None:
    """Moves the findings that could not be judged again, because retention has deleted their baselines."""
    with project_transaction(store, connection, old.project) as transaction:
        for row in transaction.bulk.rows(findings, FindingRow, ("incident_id",), [(old.id,)]):
            heir = _heir(heirs, row.source)
            facts = {"incident_id": heir.id, "cause": heir.cause, "owner": heir.owner, "title": heir.title}
            [body] = pack_findings([replace(unpack_finding(row.body), **facts)])
            moved = replace(row, incident_id=heir.id, cause=heir.cause, body=body)
            transaction.bulk.delete(findings, [row.position])
            transaction.bulk.insert(findings, [moved])
            transaction.totals.finding(row, -1)
            transaction.totals.finding(moved, 1)


def _move_history(connection: Connection, old: IncidentRow, heirs: Sequence[IncidentRow]) -> None:
    """Moves the totals of the findings that retention has deleted."""
    its = (loss_rollups.c.project == old.project, loss_rollups.c.incident_id == old.id)
    amounts = [func.sum(column).cast(column.type) for column in loss_rollups.c[_LOSSES]]
    by_source = select(loss_rollups.c.source, *amounts).where(*its, loss_rollups.c.span_us == DAY_US)
    for source, *sums in connection.execute(by_source.group_by(loss_rollups.c.source)).all():
        heir = _heir(heirs, source)
        # A row's `series` may stay as it is: nothing is ever subtracted from it again.
        for table in (loss_rollups, tag_loss_rollups):
            rollups = update(table).filter_by(project=old.project, incident_id=old.id, source=source)
            connection.execute(rollups.values(incident_id=heir.id, cause=heir.cause))
        _update(connection, heir, {name: incidents.c[name] + each for name, each in zip(_LOSSES, sums, strict=True)})
        if source == old.first_source:
            first = {name: getattr(old, name) for name in ("first_seen_us", "first_release", "first_source", *_KEPT)}
            _update(connection, heir, first, incidents.c.first_seen_us > old.first_seen_us)
    _update(connection, old, dict.fromkeys((*_LOSSES, "live_findings"), 0) | dict.fromkeys(_KEPT))


def _update(connection: Connection, incident: IncidentRow, values: dict[str, Any], *conditions: Any) -> None:
    this = (incidents.c.project == incident.project, incidents.c.id == incident.id)
    connection.execute(update(incidents).where(*this, *conditions).values(values))
