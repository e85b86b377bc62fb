"""Nodes and snapshots kept in memory. Both are named by their content, so an entry is never stale."""

from collections import defaultdict

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.rows import IndexEntry

_MAX_BYTES = 64 * 2**20
_NODE_BYTES = 300
_BLOCK_BYTES = 350
_SNAPSHOT_BYTES = 1_200


class ProjectCache:
    """What is remembered of one project. That a node is here does not mean that it is still stored."""

    def __init__(self, usage: list[int]) -> None:
        self.nodes: dict[int, Node] = {0: EMPTY}
        self.snapshots: dict[IndexEntry, Snapshot] = {}
        self._usage = usage
        usage[0] += _SNAPSHOT_BYTES

    def add_node(self, parent: Node, blocks: tuple[Block, ...]) -> Node:
        node = Node(parent, blocks)
        self._usage[0] += _NODE_BYTES + sum(_BLOCK_BYTES + len(block.chunks) for block in blocks)
        return self.nodes.setdefault(node.id, node)

    def add_snapshot(self, entry: IndexEntry, snapshot: Snapshot, size: int) -> None:
        self._usage[0] += _SNAPSHOT_BYTES + 3 * size
        self.snapshots[entry] = snapshot


class SnapshotCache:
    """Forgets everything when it is full. Evicting single entries would bound nothing: each holds its whole chain."""

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self.clear()

    def of_project(self, project: str) -> ProjectCache:
        if self._usage[0] > self._max_bytes:
            self.clear()
        return self._projects[project]

    def clear(self) -> None:
        usage = self._usage = [0]
        self._projects: dict[str, ProjectCache] = defaultdict(lambda: ProjectCache(usage))
