"""Decodes envelopes: joins their nodes to those that the project has, and keeps the text that may be stored."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import msgspec

from cacheblame.model.content import Content, allows
from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import decode_record
from cacheblame.parsing.masking import mask_personal_data
from cacheblame.parsing.settings import without_free_text, without_personal_data
from cacheblame.transport.envelope import Envelope, allowed_texts, snapshot_decoder
from cacheblame_collector.db.requests import NewRequest
from cacheblame_collector.db.transaction import ProjectTransaction

_NO_SETTINGS = Snapshot(id="", time_us=0, usage=Usage())
_LONGEST_RUN = 256  # of messages
_RECENT_MESSAGES = 8  # that judging the next turn may look at


class IncomingRecord(NamedTuple):
    number: int  # its index in the POST
    envelope: Envelope
    tips: list[int]
    snapshot: Snapshot | None = None  # where it needs no decoding


class MissingError(Exception):
    """The envelope refers to a node or a text that the project does not have."""


class EnvelopeDecoder:
    """For one batch of a project's envelopes, which must be decoded in order."""

    def __init__(self, transaction: ProjectTransaction, records: Sequence[IncomingRecord]) -> None:
        self._prompts, self._stored, self._cap = (
            transaction.prompts,
            transaction.loader.nodes,
            transaction.store.content,
        )
        self._offered: dict[int, Node] = {0: EMPTY}
        self._texts: dict[int, str] = {}
        self._decoder = snapshot_decoder(self._node)
        node_ids, text_ids = set[int](), set[int]()
        for _, envelope, tips, _ in records:
            node_ids.update(tips, [node.parent for node in envelope.nodes])  # a node is a tip or else a parent
            text_ids.update(envelope.texts, envelope.sent)
        self._stored.fetch(node_ids)
        self._prompts.texts.look_up(text_ids)

    def decode(self, record: IncomingRecord) -> NewRequest:
        """Raises `MissingError` or `UnreadableError`. Later envelopes may refer to what an unreadable one brought."""
        if record.snapshot:
            return NewRequest(record.snapshot, ())
        envelope = record.envelope
        if envelope.personal_data_masked:
            self._texts.update(envelope.texts)
        else:
            self._texts.update((key, mask_personal_data(text)) for key, text in envelope.texts.items())
        if envelope.nodes:
            self._take_nodes(envelope)
        snapshot = decode_record(self._decoder, envelope.snapshot)
        if not snapshot.id:
            raise UnreadableError("id", "expected the id of the response")
        if snapshot.digest_texts:  # text travels only where the content setting can be applied to it
            snapshot = msgspec.structs.replace(snapshot, digest_texts={})
        if "none" in (self._cap, envelope.content):  # a sender at another setting, or an older one, sends more
            snapshot.settings = {name: without_free_text(name, value) for name, value in snapshot.settings.items()}
        elif not envelope.personal_data_masked:
            snapshot.settings = {name: without_personal_data(name, value) for name, value in snapshot.settings.items()}
        return NewRequest(snapshot, self._take_texts(envelope, snapshot, ()))

    def _node(self, node_id: int) -> Node:
        if node := self._offered.get(node_id):
            return node
        if node_id not in self._stored.rows:
            raise MissingError
        return self._stored.lazy(node_id)

    def _take_nodes(self, envelope: Envelope) -> None:
        texts = self._take_texts(envelope, _NO_SETTINGS, (block for node in envelope.nodes for block in node.blocks))
        inside_runs, stored = _inside_runs(envelope), self._stored.rows
        run: list[Node] = []
        for index, sent in enumerate(envelope.nodes):
            if run and run[-1].id != sent.parent:
                self._offer(run, texts)
            run.append(node := Node(run[-1] if run else self._node(sent.parent), sent.blocks))
            if index not in inside_runs or node.id in stored:
                self._offer(run, texts)
        self._offer(run, texts)

    def _offer(self, run: list[Node], texts: Set[int]) -> None:
        """Ends the run. Only its last node can be referred to."""
        if run:
            self._offered.setdefault(run[-1].id, run[-1])
            self._prompts.offer(tuple(run), texts)
            run.clear()

    def _take_texts(self, envelope: Envelope, snapshot: Snapshot, blocks: Iterable[Block]) -> Set[int]:
        """The ids of the texts of these blocks and settings that the sender has, and that may be stored."""
        if not (envelope.texts or envelope.sent):
            return frozenset()
        content: Content = envelope.content if allows(self._cap, envelope.content) else self._cap
        taken = set(allowed_texts(snapshot, blocks, content)).intersection((*envelope.texts, *envelope.sent))
        in_batch = self._texts.keys() & taken
        if self._prompts.texts.not_stored(taken - in_batch):
            raise MissingError
        self._prompts.texts.offer({key: self._texts[key] for key in in_batch})
        return taken


def _inside_runs(envelope: Envelope) -> set[int]:
    """The indexes of the nodes that get no row of their own."""
    inside: set[int] = set()
    for start, end in envelope.transient:
        indexes = range(start, min(end, len(envelope.nodes)))
        inside.update(indexes)
        if len(indexes) > 2 * _RECENT_MESSAGES and any(block.role for block in envelope.nodes[start].blocks):
            # Judging walks back from the last message, and has to build every node of each run that it enters.
            inside.difference_update(indexes[-_RECENT_MESSAGES::-_LONGEST_RUN])
    return inside
