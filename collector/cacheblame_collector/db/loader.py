"""Reads stored requests back, with their nodes, texts and diffs."""

from collections.abc import Collection, Iterable

import msgspec
from sqlalchemy import Connection, select

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.codecs import unpack_nodes, unpack_snapshots, unpack_text
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.rows import IndexEntry
from cacheblame_collector.db.store import Store
from cacheblame_detector.diff.build import build_diff
from cacheblame_detector.diff.parts import Diff
from cacheblame_detector.diff.unified import read_unified
from cacheblame_detector.results import Finding

_SHORT_WALK = 3  # a chain usually joins one in memory within this many nodes


class Loader:
    """For one project, within one transaction."""

    def __init__(self, store: Store, connection: Connection, project: str) -> None:
        self.bulk = Bulk(connection, storable(project))
        self.cache = store.cache.of_project(self.bulk.project)

    def snapshot(self, position: tuple[int, int]) -> Snapshot | None:
        return self.snapshots([position]).get(Position(*position))

    def snapshots(self, positions: Collection[tuple[int, int]]) -> dict[Position, Snapshot]:
        """Those that are stored. Their nodes hold no text: ask `text`."""
        rows = self.bulk.select(tables.requests, (*POSITION, "body_checksum"), POSITION, positions)
        entries = [IndexEntry(Position(time_us, tiebreak), checksum) for time_us, tiebreak, checksum in rows]
        return {entry.position: snapshot for entry, snapshot in self.load(entries).items()}

    def load(self, entries: Iterable[IndexEntry]) -> dict[IndexEntry, Snapshot]:
        """Snapshots that are known to be stored, from the cache where it has them."""
        cached, wanted = self.cache.snapshots, set(entries)
        absent = [entry.position for entry in wanted if entry not in cached]
        rows = self.bulk.select(tables.requests, (*POSITION, "body_checksum", "body"), POSITION, absent)
        snapshots = unpack_snapshots([body for *_, body in rows], self.nodes)
        for (time_us, tiebreak, checksum, body), snapshot in zip(rows, snapshots, strict=True):
            self.cache.add_snapshot(IndexEntry(Position(time_us, tiebreak), checksum), snapshot, 3 * len(body))
        return {entry: cached[entry] for entry in wanted}

    def load_one(self, entry: IndexEntry) -> Snapshot:
        return self.cache.snapshots.get(entry) or self.load([entry])[entry]

    def nodes(self, ids: Collection[int]) -> dict[int, Node]:
        """Nodes that must be stored, each with its whole chain."""
        known = self.cache.nodes
        links: dict[int, tuple[int, tuple[Block, ...]]] = {}
        absent = {node_id for node_id in ids if node_id not in known}
        for step in range(_SHORT_WALK + 1):
            if step == _SHORT_WALK:
                absent = {node_id for node_id in self.ancestors(absent) if node_id not in known}
            rows = self.bulk.select(tables.nodes, ("id", "parent", "body"), ("id",), list(zip(absent)))
            for (node_id, parent, _), blocks in zip(rows, unpack_nodes([body for *_, body in rows]), strict=True):
                links[node_id] = (parent, blocks)
            absent = {parent for _, parent, _ in rows if parent not in known and parent not in links}
            if not absent:
                break
        for node_id in links:
            chain = []
            while node_id not in known:
                node_id, blocks = links[node_id]
                chain.append(blocks)
            node = known[node_id]
            for blocks in reversed(chain):
                node = self.cache.add_node(node, blocks)
        return {0: EMPTY} | {node_id: known[node_id] for node_id in ids}

    def ancestors(self, ids: Collection[int]) -> set[int]:
        """The given nodes and all before them."""
        parent = "SELECT parent FROM nodes WHERE project = :project AND id = chain.id"
        chain = f"{self.bulk.given(int)} UNION SELECT ({parent}) FROM chain WHERE id <> 0"
        sql = f"WITH RECURSIVE chain(id) AS ({chain}) SELECT id FROM chain WHERE id <> 0"
        return {row[0] for row in self.bulk.query(sql, list(zip(ids)))}

    def text(self, fingerprint: int) -> str | None:
        rows = self.bulk.select(tables.texts, ("body",), ("id",), [(fingerprint,)] if fingerprint < 2**63 else [])
        return unpack_text(rows[0][0]) if rows else None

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
