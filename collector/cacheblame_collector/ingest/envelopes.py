"""Decodes envelopes: joins their nodes to those that the project has, and keeps the text that may be stored."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from cacheblame.model.content import Content, allows
from cacheblame.model.prompt import Block, node_id
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import decode_record
from cacheblame.transport.envelope import Envelope, allowed_texts, snapshot_decoder
from cacheblame_collector.db.requests import Call
from cacheblame_collector.db.transaction import ProjectTransaction

_NO_SETTINGS = Snapshot(id="", time_us=0, usage=Usage())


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
        self._prompts, self._cache, self._cap = transaction.prompts, transaction.loader.cache, transaction.store.content
        self._ids = {record.number: list(_node_ids(record.envelope)) for record in records if record.envelope.nodes}
        offered, referred_to, texts = {0}, set[int](), set[int]()
        for number, envelope, tips, snapshot in records:
            if snapshot:
                continue
            for node, key in zip(envelope.nodes, self._ids.get(number, ()), strict=True):
                if node.parent not in offered:
                    referred_to.add(node.parent)
                offered.add(key)
            referred_to.update(tip for tip in tips if tip not in offered)
            texts.update(envelope.texts, envelope.sent)
        self._prompts.look_up(offered | referred_to, texts)
        self._nodes = transaction.loader.nodes([key for key in referred_to if self._prompts.is_stored(key)])
        self._texts: dict[int, str] = {}
        self._decoder = snapshot_decoder(self._nodes.__getitem__)

    def decode(self, record: IncomingRecord) -> Call:
        """Raises `MissingError` or `UnreadableError`. Later envelopes may refer to what an unreadable one brought."""
        envelope = record.envelope
        if snapshot := record.snapshot:  # its nodes, but for these, would keep their texts in memory
            snapshot.tools = snapshot.tools and self._nodes[snapshot.tools.id]
            snapshot.system = snapshot.system and self._nodes[snapshot.system.id]
            return Call(snapshot, ())
        self._texts.update(envelope.texts)
        if envelope.nodes:
            self._take_nodes(envelope, self._ids[record.number])
        try:
            snapshot = decode_record(self._decoder, envelope.snapshot)
        except KeyError:
            raise MissingError from None
        if not snapshot.id:
            raise UnreadableError("id", "expected the id of the response")
        if snapshot.digest_texts:  # text travels only where the content setting can be applied to it
            snapshot = msgspec.structs.replace(snapshot, digest_texts={})
        return Call(snapshot, self._take_texts(envelope, snapshot, ()) if envelope.texts or envelope.sent else ())

    def _take_nodes(self, envelope: Envelope, ids: list[int]) -> None:
        texts: Collection[int] = ()
        if envelope.texts or envelope.sent:
            texts = self._take_texts(
                envelope, _NO_SETTINGS, (block for node in envelope.nodes for block in node.blocks)
            )
        for node, key in zip(envelope.nodes, ids, strict=True):
            if node.parent not in self._nodes:
                raise MissingError
            self._nodes[key] = self._cache.nodes.get(key) or self._cache.add_node(self._nodes[node.parent], node.blocks)
            self._prompts.offer_node(key, [block.fingerprint for block in node.blocks if block.fingerprint in texts])

    def _take_texts(self, envelope: Envelope, snapshot: Snapshot, blocks: Iterable[Block]) -> set[int]:
        """The ids of the texts of these blocks and settings that the sender has, and that may be stored."""
        content: Content = envelope.content if allows(self._cap, envelope.content) else self._cap
        taken = set(allowed_texts(snapshot, blocks, content)).intersection((*envelope.texts, *envelope.sent))
        for key in taken:
            if key in self._texts:
                self._prompts.offer_text(key, self._texts[key])
            elif not self._prompts.has_text(key):
                raise MissingError
        return taken


def _node_ids(envelope: Envelope) -> Iterator[int]:
    return (node_id(node.parent, node.blocks) for node in envelope.nodes)
