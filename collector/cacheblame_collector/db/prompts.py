"""Stores nodes once for each project, and counts references so that only unused ones are deleted."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set

import msgspec

from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_collector.db.bulk import added, replaced, update_with
from cacheblame_collector.db.codecs import pack_nodes, pack_numbers, unpack_numbers
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.nodes import pieces_of
from cacheblame_collector.db.pieces import LONG_NODE_BYTES, cut_node, cut_run, split_run
from cacheblame_collector.db.rows import NodeRow
from cacheblame_collector.db.tables import nodes
from cacheblame_collector.db.texts import TextChanges

_NO_TEXTS = frozenset[int]()
_ADD_REFS = update_with(nodes, **added("refs"))
_SET_HELD = update_with(nodes, **replaced("held"))
_SET_TOTALS = update_with(nodes, **replaced("prefix", "blocks", "weight", "result_weight"))


class Prompts:
    """One transaction's changes to nodes and texts. What was offered but ends up unused is not stored."""

    def __init__(self, loader: Loader) -> None:
        self._bulk, self._stored = loader.bulk, loader.nodes
        self.texts = TextChanges(loader.bulk)
        self._offered: dict[int, Sequence[Node]] = {}  # by the id of the last node
        self._offered_texts: dict[int, Set[int]] = {}  # by the same ids
        self._new: dict[int, Sequence[Node]] = {}
        self._refs: Counter[int] = Counter()

    def offer(self, run: Sequence[Node], text_ids: Set[int]) -> None:
        """Nodes that would be stored as one row, and the texts that they may hold.

        The parent of the first must have been offered, or be stored.
        """
        self._offered.setdefault(key := run[-1].id, run)
        if text_ids:
            earlier = self._offered_texts.get(key)
            self._offered_texts[key] = earlier | text_ids if earlier else text_ids

    def hold(self, snapshot: Snapshot, text_ids: Iterable[int]) -> None:
        """For a request that is being stored."""
        self.texts.hold(text_ids)
        for section in (snapshot.tools, snapshot.system, snapshot.messages):
            key = section.id if section else 0
            while key:
                self._refs[key] += 1
                if key in self._new or key in self._stored.rows or key not in self._offered:
                    break
                run = self._new[key] = self._offered[key]
                key = (run[0].parent or EMPTY).id

    def release(self, snapshot: Snapshot, text_ids: Iterable[int]) -> None:
        self.texts.release(text_ids)
        self._refs.subtract(node.id for node in snapshot.sections.values() if node and node.id)

    def save(self) -> None:
        self._bulk.insert(nodes, [self._stored.rows[key] for key in self._stored.completed], _SET_TOTALS)
        self._insert_new()
        self._add_texts_to_stored()
        self._delete_unused()
        self._bulk.insert(nodes, [NodeRow(key, refs=change) for key, change in self._refs.items() if change], _ADD_REFS)
        self.texts.save()

    def _insert_new(self) -> None:
        encoded = list(map(self._encode, self._new.values()))
        rows = []
        for run, (_, held), body in zip(
            self._new.values(), encoded, pack_nodes([body for body, _ in encoded]), strict=True
        ):
            last, parent = run[-1], run[0].parent or EMPTY
            self.texts.hold(held)
            totals = (last.prefix, last.count, last.weight, last.result_weight)
            rows.append(NodeRow(last.id, parent.id, self._refs.pop(last.id), pack_numbers(held), body, *totals))
        self._bulk.insert(nodes, rows)

    def _encode(self, run: Sequence[Node]) -> tuple[bytes, list[int]]:
        """The body of a row, and the texts and pieces that it holds."""
        contents, text_ids = [node.blocks for node in run], self._offered_texts.get(run[-1].id, _NO_TEXTS)
        if len(run) > 1:  # each piece holds its own texts
            layout, encoded = split_run(contents)
            held = [
                self.texts.offer_piece(b"".join(encoded[part]), _texts_of(contents[part], text_ids))
                for part in cut_run(contents)
            ]
        elif len(body := msgspec.msgpack.encode(contents[0])) < LONG_NODE_BYTES:
            return body, _texts_of(contents, text_ids)
        else:
            layout, [body] = split_run(contents)
            held = self.texts.offer_pieces(cut_node(body)) + _texts_of(contents, text_ids)
        return msgspec.msgpack.encode(layout), held

    def _add_texts_to_stored(self) -> None:
        """A node that was first sent with less text gains what is sent now."""
        richer = []
        for key, text_ids in self._offered_texts.items():
            if row := self._stored.rows.get(key):
                offered = _texts_of([node.blocks for node in self._offered[key]], text_ids)
                more = set(offered).difference(unpack_numbers(row.held))
                if more and (pieces := pieces_of(row)):
                    more -= self.texts.held_by(pieces)
                if more:
                    self.texts.hold(more)
                    self._stored.rows[key] = msgspec.structs.replace(row, held=row.held + pack_numbers(more))
                    richer.append(self._stored.rows[key])
        self._bulk.insert(nodes, richer, _SET_HELD)

    def _delete_unused(self) -> None:
        changes, rows = self._refs, self._stored.rows
        shrunk = [key for key, change in changes.items() if change < 0]
        self._stored.fetch(shrunk)
        unused = [key for key in shrunk if rows[key].refs + changes[key] == 0]
        self._stored.fetch((rows[key].parent for key in unused), depth=2)
        for key in unused:  # grows as parents lose their last child
            del changes[key]
            self.texts.release(unpack_numbers(rows[key].held))
            if parent := rows[key].parent:
                if parent not in rows:
                    self._stored.fetch_chains([parent], 200)
                changes[parent] -= 1
                if rows[parent].refs + changes[parent] == 0:
                    unused.append(parent)
        self._bulk.delete(nodes, list(zip(unused)))


def _texts_of(contents: Sequence[tuple[Block, ...]], among: Set[int]) -> list[int]:
    return [block.fingerprint for blocks in contents for block in blocks if block.fingerprint in among] if among else []
