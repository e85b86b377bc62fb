"""Opens parcels: joins their nodes to those that the project has, and keeps the text that may be stored."""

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
    parcel: Envelope
    tips: list[int]
    snapshot: Snapshot | None = None  # where it needs no decoding


class MissingError(Exception):
    """The parcel leans on a node or a text that the project does not have."""


class EnvelopeDecoder:
    """For one batch of a project's parcels, which must be opened in order."""

    def __init__(self, change: ProjectTransaction, arrivals: Sequence[IncomingRecord]) -> None:
        self._prompts, self._shelf, self._cap = change.prompts, change.loader.shelf, change.store.content
        self._ids = {arrival.number: list(_node_ids(arrival.parcel)) for arrival in arrivals if arrival.parcel.nodes}
        offered, leaned_on, texts = {0}, set[int](), set[int]()
        for number, parcel, tips, snapshot in arrivals:
            if snapshot:
                continue
            for link, link_id in zip(parcel.nodes, self._ids.get(number, ()), strict=True):
                if link.parent not in offered:
                    leaned_on.add(link.parent)
                offered.add(link_id)
            leaned_on.update(tip for tip in tips if tip not in offered)
            texts.update(parcel.texts, parcel.sent)
        self._prompts.look_up(offered | leaned_on, texts)
        self._nodes = change.loader.nodes([key for key in leaned_on if self._prompts.is_stored(key)])
        self._texts: dict[int, str] = {}
        self._decoder = snapshot_decoder(self._nodes.__getitem__)

    def open(self, arrival: IncomingRecord) -> Call:
        """Raises `MissingError` or `UnreadableError`. Later parcels may lean on what an unreadable one brought."""
        parcel = arrival.parcel
        if snapshot := arrival.snapshot:  # its nodes, but for these, would keep their texts in memory
            snapshot.tools = snapshot.tools and self._nodes[snapshot.tools.id]
            snapshot.system = snapshot.system and self._nodes[snapshot.system.id]
            return Call(snapshot, ())
        self._texts.update(parcel.texts)
        if parcel.nodes:
            self._take_nodes(parcel, self._ids[arrival.number])
        try:
            snapshot = decode_record(self._decoder, parcel.snapshot)
        except KeyError:
            raise MissingError from None
        if not snapshot.id:
            raise UnreadableError("id", "expected the id of the response")
        if snapshot.digest_texts:  # text travels only where the content setting can be applied to it
            snapshot = msgspec.structs.replace(snapshot, digest_texts={})
        return Call(snapshot, self._take_texts(parcel, snapshot, ()) if parcel.texts or parcel.sent else ())

    def _take_nodes(self, parcel: Envelope, ids: list[int]) -> None:
        texts: Collection[int] = ()
        if parcel.texts or parcel.sent:
            texts = self._take_texts(parcel, _NO_SETTINGS, (block for link in parcel.nodes for block in link.blocks))
        for link, key in zip(parcel.nodes, ids, strict=True):
            if link.parent not in self._nodes:
                raise MissingError
            self._nodes[key] = self._shelf.nodes.get(key) or self._shelf.add_node(self._nodes[link.parent], link.blocks)
            self._prompts.offer_node(key, [block.fingerprint for block in link.blocks if block.fingerprint in texts])

    def _take_texts(self, parcel: Envelope, snapshot: Snapshot, blocks: Iterable[Block]) -> set[int]:
        """The ids of the texts of these blocks and settings that the sender has, and that may be stored."""
        content: Content = parcel.content if allows(self._cap, parcel.content) else self._cap
        taken = set(allowed_texts(snapshot, blocks, content)).intersection((*parcel.texts, *parcel.sent))
        for key in taken:
            if key in self._texts:
                self._prompts.offer_text(key, self._texts[key])
            elif not self._prompts.has_text(key):
                raise MissingError
        return taken


def _node_ids(parcel: Envelope) -> Iterator[int]:
    return (node_id(link.parent, link.blocks) for link in parcel.nodes)
