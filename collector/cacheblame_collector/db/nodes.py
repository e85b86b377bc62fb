"""Reads chains of nodes from the table `nodes`: whole, or only as far back as they are walked.

A row is one node, or a run of nodes under the id of its last. It has the totals of the chain up to there, so a
request can be stored and judged without the rest of its conversation.
"""

import weakref
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import chain
from typing import Any

from msgspec.structs import replace

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame_collector.db.bulk import Bulk
from cacheblame_collector.db.codecs import unpack_blocks, unpack_layout, unpack_numbers
from cacheblame_collector.db.pieces import join_run
from cacheblame_collector.db.rows import NodeRow
from cacheblame_collector.db.tables import nodes
from cacheblame_collector.db.texts import TextLoader

_WHOLE_CHAIN = 2**31
_SHORTEST_READ = 16  # rows of one chain
_BLOCK_BYTES = 600  # in memory, with its node
_ANCESTORS = """WITH RECURSIVE chain(id, remaining) AS ({given} UNION
    SELECT (SELECT parent FROM nodes WHERE project = :project AND id = chain.id), remaining - {step}
    FROM chain WHERE id <> 0 AND remaining > 1
) SELECT id FROM chain WHERE id <> 0"""


class NodeLoader:
    """For one project, within one transaction."""

    def __init__(self, bulk: Bulk, texts: TextLoader) -> None:
        self._bulk, self._texts = bulk, texts
        self.rows: dict[int, NodeRow] = {}
        self.completed: list[int] = []  # the rows whose totals were worked out here, for a writer to save
        self.whole_bytes = 0  # roughly the memory that the whole chains take
        self._fresh: list[NodeRow] = []  # read since `fetch_pieces` was last called
        self._lazy: dict[int, Node] = {0: EMPTY}
        self._whole: dict[int, Node] = {0: EMPTY}

    def fetch(self, ids: Iterable[int], depth: int = 1) -> None:
        """Reads the rows that are stored, each with up to `depth - 1` rows before it. Each level takes one query."""
        for _ in range(depth):
            ids = set(ids) - {0}
            rows = self._bulk.rows(nodes, NodeRow, ("id",), list(zip(ids.difference(self.rows))))
            self.rows.update((row.id, row) for row in rows)
            self._fresh += rows
            ids = [self.rows[key].parent for key in ids if key in self.rows]

    def fetch_pieces(self) -> None:
        """Reads in one query the pieces, and their texts, that the rows read so far would need one at a time."""
        self._texts.fetch(key for row in self._fresh if pieces_of(row) for key in unpack_numbers(row.held))
        self._fresh = []

    def fetch_chains(self, ids: Collection[int], length: int = _WHOLE_CHAIN) -> None:
        sql = _ANCESTORS.format(given=self._bulk.given(int, int), step=int(length < _WHOLE_CHAIN))
        self.fetch(key for (key,) in self._bulk.query(sql, [(key, length) for key in ids]))

    def whole(self, ids: Collection[int]) -> dict[int, Node]:
        """Stored nodes with all that comes before them. They can be used after the transaction."""
        self.fetch_chains([key for key in ids if key not in self._whole])
        for key in ids:
            unbuilt = []
            while key not in self._whole:
                unbuilt.append(row := self.rows[key])
                key = row.parent
            for row in reversed(unbuilt):
                self._whole[row.id] = reduce(Node, contents := self.contents(row), self._whole[row.parent])
                self.whole_bytes += sum(map(_bytes_in_memory, chain.from_iterable(contents)))
        return self._whole

    def lazy(self, node_id: int, walked: int = 0) -> Node:
        """A stored node that reads its blocks and its parent when they are first used, and so needs this loader.

        `walked` is how many rows came before it on this walk. The longer a walk, the further it reads ahead.
        """
        if (node := self._lazy.get(node_id)) is None:
            row = self._row(node_id, walked)
            node = self._lazy[node_id] = _LazyNode(self, self._with_totals(row) if row.prefix is None else row, walked)
        return node

    def _row(self, node_id: int, walked: int) -> NodeRow:
        if node_id not in self.rows:
            self.fetch_chains([node_id], max(3 * walked, _SHORTEST_READ))
        return self.rows[node_id]

    def _with_totals(self, last: NodeRow) -> NodeRow:
        """The first release stored no totals. This works them out, back to the nearest row that has them."""
        unbuilt = [last]
        while unbuilt[-1].parent and (row := self._row(unbuilt[-1].parent, len(unbuilt))).prefix is None:
            unbuilt.append(row)
        for row in reversed(unbuilt):
            node = reduce(Node, self.contents(row), self.lazy(row.parent))
            self.rows[row.id] = replace(
                row, prefix=node.prefix, blocks=node.count, weight=node.weight, result_weight=node.result_weight
            )
            self.completed.append(row.id)
        return self.rows[last.id]

    def contents(self, row: NodeRow) -> list[tuple[Block, ...]]:
        """The blocks of each node of the row."""
        if pieces := pieces_of(row):
            return join_run(unpack_layout(row.body), self._texts.joined(pieces))
        return [unpack_blocks(row.body)]


def pieces_of(row: NodeRow) -> list[int]:
    return [key for key in unpack_numbers(row.held) if key < 0]


def _bytes_in_memory(block: Block) -> int:
    return _BLOCK_BYTES + len(block.chunks) + len(block.pieces)


class _LazyNode(Node):
    _contents: list[tuple[Block, ...]]
    _loader: NodeLoader
    __slots__ = ("_contents", "_loader", "_row", "_walked")

    def __init__(self, loader: NodeLoader, row: NodeRow, walked: int) -> None:
        # The reference is weak because the detector's caches keep nodes, which must not keep all that was loaded.
        self._loader, self._row, self._walked = weakref.proxy(loader), row, walked
        self.id, self.texts = row.id, EMPTY.texts
        self.prefix, self.count = row.prefix or 0, row.blocks or 0
        self.weight, self.result_weight = row.weight or 0, row.result_weight or 0

    def __getattr__(self, name: str) -> Any:
        """Python calls this only for an attribute that has no value yet."""
        if name == "parent":
            self.parent = reduce(Node, self._contents[:-1], self._before_row())
        elif name in ("blocks", "_contents"):
            self._contents = self._loader.contents(self._row)
            self.blocks = self._contents[-1]
        else:
            raise AttributeError(name)
        return getattr(self, name)

    def step_back(self) -> tuple[Sequence[Block], Node]:
        return list(chain.from_iterable(self._contents)), self._before_row()

    def _before_row(self) -> Node:
        return self._loader.lazy(self._row.parent, self._walked + 1)
