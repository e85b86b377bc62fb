"""Reads stored requests back, with their nodes, texts and diffs."""

from collections.abc import Collection, Iterable

import msgspec
from sqlalchemy import Connection, select

from cacheblame.model.prompt import Node
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.codecs import unpack_snapshots
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.nodes import NodeLoader
from cacheblame_collector.db.rows import IndexEntry
from cacheblame_collector.db.texts import TextLoader
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.diff.parts import Diff
from cacheblame_detector.diff.unified import read_unified
from cacheblame_detector.results import Finding


class Loader:
    """For one project, within one transaction.

    By default a snapshot comes with its whole prompt. With a `depth`, only that many rows of each section are read
    at first, and the rest as it is used: such a snapshot must not outlive the loader or the transaction.
    """

    def __init__(self, connection: Connection, project: str, depth: int | None = None) -> None:
        self.bulk = Bulk(connection, storable(project))
        self._texts = TextLoader(self.bulk)
        self.nodes = NodeLoader(self.bulk, self._texts)
        self.text = self._texts.text
        self._depth = depth
        self._snapshots: dict[IndexEntry, Snapshot] = {}

    def snapshot(self, position: tuple[int, int]) -> Snapshot | None:
        return self.snapshots([position]).get(Position(*position))

    def snapshots(self, positions: Collection[tuple[int, int]]) -> dict[Position, Snapshot]:
        """Those that are stored. Their nodes hold no text: ask `text`."""
        rows = self.bulk.select(tables.requests, (*POSITION, "body_checksum"), POSITION, positions)
        entries = [IndexEntry(Position(time_us, tiebreak), checksum) for time_us, tiebreak, checksum in rows]
        return {entry.position: snapshot for entry, snapshot in self.load(entries).items()}

    def load(self, entries: Iterable[IndexEntry]) -> dict[IndexEntry, Snapshot]:
        """Snapshots that are known to be stored."""
        wanted = set(entries)
        absent = [entry.position for entry in wanted if entry not in self._snapshots]
        rows = self.bulk.select(tables.requests, (*POSITION, "body_checksum", "body"), POSITION, absent)
        snapshots = unpack_snapshots([body for *_, body in rows], self._sections)
        for (time_us, tiebreak, checksum, _), snapshot in zip(rows, snapshots, strict=True):
            self._snapshots[IndexEntry(Position(time_us, tiebreak), checksum)] = snapshot
        return {entry: self._snapshots[entry] for entry in wanted}

    def load_one(self, entry: IndexEntry) -> Snapshot:
        return self._snapshots.get(entry) or self.load([entry])[entry]

    def _sections(self, ids: set[int]) -> dict[int, Node]:
        if self._depth is None:
            return self.nodes.whole(ids)
        self.nodes.fetch(ids, self._depth)
        if self._depth > 1:
            self.nodes.fetch_pieces()
        return {key: self.nodes.lazy(key) for key in (0, *ids)}

    def diff(self, old: tuple[int, int], new: tuple[int, int], *, with_text: bool = True) -> Diff | None:
        """None if either request is not stored."""
        before, after = self.snapshot(old), self.snapshot(new)
        return build_diff(before, after, self.text if with_text else lambda _: None) if before and after else None

    def finding_diff(self, position: tuple[int, int], *, with_text: bool = True) -> Diff | None:
        """None if that request has no finding."""
        columns = ("kept_diff", "baseline_time_us", "baseline_tiebreak")
        for kept, *baseline in self.bulk.select(tables.findings, columns, POSITION, [position]):
            if kept is not None:
                return read_unified(msgspec.json.decode(kept))
            return () if None in baseline else self.diff(Position(*baseline), position, with_text=with_text) or ()
        return None

    def incident_diff(self, incident_id: str) -> Diff | None:
        """That of its latest finding, even one that retention has deleted. None if it has none."""
        findings, incidents = tables.findings.c, tables.incidents.c
        connection, project = self.bulk.connection, self.bulk.project
        latest = connection.execute(
            select(findings.time_us, findings.tiebreak)
            .where(findings.project == project, findings.incident_id == incident_id)
            .order_by(findings.time_us.desc(), findings.tiebreak.desc())
            .limit(1)
        ).first()
        if latest:
            return self.finding_diff(Position(*latest))
        kept = connection.scalar(
            select(incidents.kept_finding).where(incidents.project == project, incidents.id == incident_id)
        )
        return None if kept is None else read_unified(msgspec.json.decode(kept, type=Finding).diff)
