"""How a snapshot travels to a collector: with only the nodes and texts that the collector does not have yet."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

import msgspec

from cacheblame.model.content import Content, allows
from cacheblame.model.fingerprints import Fingerprint
from cacheblame.model.prompt import Block, Count, Node
from cacheblame.model.snapshot import Snapshot, digest_key

FORMAT = 1

# So many new nodes at once mean a new start or a rearranged prompt, which a collector stores best as one run.
_SHORTEST_RUN = 8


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
    # Ranges of `nodes`, from one index up to another, that no later envelope will name as a parent or a section.
    transient: Annotated[list[tuple[Count, Count]], msgspec.Meta(max_length=16)] = []
    personal_data_masked: bool = False  # otherwise the collector does it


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


class _Recent:
    """A set of ids by project that forgets, when it is full, only those that have not been used for longest."""

    _GENERATION = 100_000

    def __init__(self) -> None:
        self._young: set[int] = set()  # each id is mixed with the hash of its project, which spares a pair for each
        self._old: set[int] = set()

    def has(self, project: str, key: int) -> bool:
        if (mixed := key ^ hash(project)) in self._young:
            return True
        if is_old := mixed in self._old:
            self.add(project, [key])
        return is_old

    def add(self, project: str, keys: Iterable[int]) -> None:
        if len(self._young) >= self._GENERATION:
            self._old, self._young = self._young, set()
        self._young.update(map(hash(project).__xor__, keys))


class EnvelopeEncoder:
    """Turns snapshots into envelopes for one collector, and remembers what it has sent there."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self.forget()

    def forget(self) -> None:
        """Call when a batch is lost or answered with `missing`: the next envelopes then leave nothing out."""
        self._sent = _Recent()  # nodes and texts that can be referred to
        self._transient = _Recent()

    def pack(self, snapshot: Snapshot) -> bytes:
        project = snapshot.project
        nodes: list[Node] = []
        transient = []
        for section in (snapshot.messages, snapshot.system, snapshot.tools):
            for stretch in self._unsent(project, section) if section else ():
                ids = [node.id for node in stretch]
                if passed := len(ids) - 1 if len(ids) >= _SHORTEST_RUN else 0:
                    transient.append((len(nodes), len(nodes) + passed))
                    self._transient.add(project, ids[:passed])
                if ids:
                    self._sent.add(project, ids[passed:])
                nodes += stretch
        texts = {key: text for node in nodes for key, text in node.texts.items()} | snapshot.digest_texts
        allowed = allowed_texts(snapshot, (block for node in nodes for block in node.blocks), self._content)
        wanted = [key for key in allowed if key in texts]
        fresh = {key: texts[key] for key in wanted if not self._sent.has(project, key)}
        self._sent.add(project, fresh)
        wire_nodes = [WireNode(node.parent.id, node.blocks) for node in nodes if node.parent]
        body, sent = msgspec.Raw(encode_snapshot(snapshot)), [key for key in wanted if key not in fresh]
        envelope = Envelope(FORMAT, self._content, body, wire_nodes, fresh, sent, transient, personal_data_masked=True)
        return _encoder.encode(envelope)

    def _unsent(self, project: str, section: Node) -> tuple[list[Node], list[Node]]:
        """The nodes after the last that can be referred to: those that were sent as transient, and the new ones.

        Where the two meet, the prompt has branched, and it is likely to do so near there again.
        """
        repeated: list[Node] = []
        new: list[Node] = []
        for node in section.ancestry():
            if self._sent.has(project, node.id):
                break
            (repeated if repeated or self._transient.has(project, node.id) else new).append(node)
        return repeated[::-1], new[::-1]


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
