"""Stores nodes and texts once for each project, and counts references so that only unused ones are deleted."""

from collections import Counter
from collections.abc import Collection, Iterable

from cacheblame.model.prompt import Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.bulk import added, replaced, update_with
from cacheblame_collector.db.codecs import pack_nodes, pack_numbers, pack_texts, unpack_numbers
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.rows import NodeRow, TextRow
from cacheblame_collector.db.tables import nodes, texts

_COUNT_NODES = update_with(nodes, **added("refs"))
_HOLD_TEXTS = update_with(nodes, **replaced("held"))
_COUNT_TEXTS = update_with(texts, **added("refs"))


class Prompts:
    """Changes to nodes and texts. What was offered but ends up unused is not stored."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._bulk = loader, loader.bulk
        self._stored_texts: set[int] = set()
        self._stored_nodes: dict[int, bytes] = {}  # with the texts that each holds
        self._offered_texts: dict[int, str] = {}
        self._offered_nodes: dict[int, list[int]] = {}  # with the texts that each may hold
        self._new_nodes: dict[int, Node] = {}
        self._node_refs: Counter[int] = Counter()
        self._text_refs: Counter[int] = Counter()

    def look_up(self, node_ids: Collection[int], text_ids: Collection[int]) -> None:
        """Asks the database, and never memory: another collector's retention may have deleted any of them."""
        self._stored_nodes.update(self._bulk.select(nodes, ("id", "held"), ("id",), list(zip(node_ids))))
        self._stored_texts.update(row[0] for row in self._bulk.select(texts, ("id",), ("id",), list(zip(text_ids))))

    def is_stored(self, node_id: int) -> bool:
        return node_id in self._stored_nodes

    def has_text(self, text_id: int) -> bool:
        return text_id in self._stored_texts

    def offer_text(self, text_id: int, text: str) -> None:
        self._offered_texts[text_id] = text

    def offer_node(self, node_id: int, text_ids: list[int]) -> None:
        self._offered_nodes.setdefault(node_id, []).extend(text_ids)

    def hold(self, snapshot: Snapshot, text_ids: Iterable[int]) -> None:
        """For a request that is stored. Each of its nodes must have been offered, or be stored."""
        for text_id in text_ids:
            self._text_refs[text_id] += 1
        for node in (snapshot.tools, snapshot.system, snapshot.messages):
            while node and node.id:
                self._node_refs[node.id] += 1
                if node.id in self._new_nodes or node.id in self._stored_nodes or node.id not in self._offered_nodes:
                    break
                self._new_nodes[node.id] = node
                node = node.parent

    def release(self, snapshot: Snapshot, text_ids: Iterable[int]) -> None:
        self._text_refs.subtract(text_ids)
        self._node_refs.subtract(node.id for node in snapshot.sections.values() if node and node.id)

    def save(self) -> None:
        refs = self._node_refs
        rows = []
        for node, body in zip(self._new_nodes.values(), pack_nodes(self._new_nodes.values()), strict=True):
            parent = node.parent.id if node.parent else 0
            rows.append(NodeRow(node.id, parent, refs.pop(node.id), self._take_texts(node.id, b""), body))
        self._bulk.insert(nodes, rows)
        # A node that was first sent with less text gains what is sent now.
        richer = [
            NodeRow(node_id, held=held)
            for node_id, before in self._stored_nodes.items()
            if self._offered_nodes.get(node_id) and (held := self._take_texts(node_id, before)) != before
        ]
        self._bulk.insert(nodes, richer, _HOLD_TEXTS)
        self._delete_unused_nodes()
        self._bulk.insert(nodes, [NodeRow(key, refs=change) for key, change in refs.items() if change], _COUNT_NODES)
        self._save_texts()

    def _take_texts(self, node_id: int, held: bytes) -> bytes:
        if not self._offered_nodes[node_id]:
            return held
        more = set(self._offered_nodes[node_id]).difference(unpack_numbers(held))
        self._text_refs.update(more)
        return held + pack_numbers(more)

    def _delete_unused_nodes(self) -> None:
        changes = self._node_refs
        shrunk = [(node_id,) for node_id, change in changes.items() if change < 0]
        counts = self._bulk.select(nodes, ("id", "refs"), ("id",), shrunk)
        unused = [node_id for node_id, refs in counts if refs + changes[node_id] == 0]
        chains = list(zip(self._loader.ancestors(unused)))
        rows = {row.id: row for row in self._bulk.rows(nodes, NodeRow, ("id",), chains)}
        for node_id in unused:  # grows as parents lose their last child
            parent = rows[node_id].parent
            del changes[node_id]
            self._text_refs.subtract(unpack_numbers(rows[node_id].held))
            if parent:
                changes[parent] -= 1
                if rows[parent].refs + changes[parent] == 0:
                    unused.append(parent)
        self._bulk.delete(nodes, list(zip(unused)))

    def _save_texts(self) -> None:
        changes = {text_id: change for text_id, change in self._text_refs.items() if change}
        new = [text_id for text_id in changes if text_id in self._offered_texts and text_id not in self._stored_texts]
        bodies = dict(zip(new, pack_texts([self._offered_texts[text_id] for text_id in new]), strict=True))
        rows = [TextRow(text_id, change, bodies.get(text_id, b"")) for text_id, change in changes.items()]
        self._bulk.insert(texts, rows, _COUNT_TEXTS)
        self._bulk.delete(texts, [(text_id,) for text_id, change in changes.items() if change < 0], "refs = 0")
