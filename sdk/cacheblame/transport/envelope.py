"""How a snapshot travels to a collector: with only the nodes and texts that the collector does not have yet."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from cacheblame.model.content import Content, allows
from cacheblame.model.fingerprints import Fingerprint
from cacheblame.model.prompt import Block, Node
from cacheblame.model.snapshot import Snapshot, digest_key

FORMAT = 1


class WireNode(msgspec.Struct, array_like=True, gc=False):
    """A node in transit. The collector computes its id from these fields, so a sender cannot give it a wrong one."""

    parent: Fingerprint
    blocks: tuple[Block, ...]


class Envelope(msgspec.Struct, omit_defaults=True):
    """One element of `POST /api/v1/snapshots`. Its `format` tells it from a plain snapshot."""

    format: int
    content: Content
    snapshot: msgspec.Raw  # each section as the id of its last node
    nodes: list[WireNode] = []  # parents first
    texts: dict[Fingerprint, str] = {}
    sent: list[Fingerprint] = []  # texts that are left out only because they were sent before


_encoder = msgspec.json.Encoder(enc_hook=lambda node: node.id)


def encode_snapshot(snapshot: Snapshot) -> bytes:
    """JSON that names nodes by id and holds no text."""
    return _encoder.encode(msgspec.structs.replace(snapshot, digest_texts={}) if snapshot.digest_texts else snapshot)


def snapshot_decoder(node_of: Callable[[int], Node]) -> "msgspec.json.Decoder[Snapshot]":
    """Reads what `encode_snapshot` wrote. `node_of(0)` must be EMPTY."""

    def resolve(_: type, node_id: Any) -> Node:
        if type(node_id) is not int or not 0 <= node_id < 2**63:
            raise TypeError("Expected a node id")
        return node_of(node_id)

    return msgspec.json.Decoder(Snapshot, dec_hook=resolve)


def allowed_texts(snapshot: Snapshot, blocks: Iterable[Block], content: Content) -> Iterator[int]:
    """The fingerprints of the given blocks, and of the snapshot's digests, whose text `content` lets through."""
    if (call_site := digest_key(snapshot.call_site)) is not None:  # it holds no prompt text, so it always goes
        yield call_site
    if content == "none":
        return
    everything = allows(content, "all")
    yield from (block.fingerprint for block in blocks if everything or not block.role)
    values = [value for name, value in snapshot.settings.items() if name not in ("extra_body", "prompt")]
    if everything:
        extra_body = snapshot.settings.get("extra_body")
        values += [*snapshot.scope.values(), snapshot.settings.get("prompt")]
        values += extra_body.values() if isinstance(extra_body, dict) else [extra_body]
    yield from (key for value in values if (key := digest_key(value)) is not None)


class EnvelopeEncoder:
    """Turns snapshots into envelopes for one collector, and remembers what it has sent there."""

    _MAX_REMEMBERED = 200_000

    def __init__(self, content: Content) -> None:
        self._content = content
        self._sent: set[tuple[str, int]] = set()

    def forget(self) -> None:
        """Call when a batch is lost or answered with `missing`: the next envelopes then leave nothing out."""
        self._sent.clear()

    def pack(self, snapshot: Snapshot) -> bytes:
        if len(self._sent) > self._MAX_REMEMBERED:
            self.forget()
        project = snapshot.project
        nodes: list[Node] = []
        for section in (snapshot.tools, snapshot.system, snapshot.messages):
            for node in section.ancestry() if section else ():
                if not self._mark_sent(project, node.id):
                    break
                nodes.append(node)
        nodes.reverse()
        texts = {key: text for node in nodes for key, text in node.texts.items()} | snapshot.digest_texts
        allowed = allowed_texts(snapshot, (block for node in nodes for block in node.blocks), self._content)
        wanted = [key for key in allowed if key in texts]
        fresh = {key: texts[key] for key in wanted if self._mark_sent(project, key)}
        wire_nodes = [WireNode(node.parent.id, node.blocks) for node in nodes if node.parent]
        body = msgspec.Raw(encode_snapshot(snapshot))
        return _encoder.encode(
            Envelope(FORMAT, self._content, body, wire_nodes, fresh, [key for key in wanted if key not in fresh])
        )

    def _mark_sent(self, project: str, key: int) -> bool:
        """Returns whether the node or text had not been sent before."""
        known = len(self._sent)
        self._sent.add((project, key))
        return len(self._sent) > known


class Rejection(msgspec.Struct):
    index: int
    field: str
    reason: str


class Receipt(msgspec.Struct):
    """A collector's answer to a POST."""

    accepted: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = []
    missing: list[int] = []  # indexes of envelopes that refer to a node or text it does not have: send them whole
    content: Content | None = None  # the most that it stores, when a sender asked for more
