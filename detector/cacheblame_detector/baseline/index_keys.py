"""The keys under which a request is indexed, so that later requests find it in a few lookups."""

from collections.abc import Iterator
from itertools import islice, pairwise, takewhile

from msgspec import Struct

from cacheblame.model.dedupe import call_names
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Block, Node, extend_prefix
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.anchors import OPENING_BLOCKS, anchors_of, opening_document
from cacheblame_detector.diff.alignment import DISTINCTIVE_SIZE, content_of, is_model_output
from cacheblame_detector.diff.offsets import section_start, total_weight
from cacheblame_detector.rules import rules_for
from cacheblame_detector.workloads import longest_lines, sender_of

_LIKELY_PROBES = 16  # an ordinary next turn finds its baseline within the first few
_VARIANT_LINES = 3  # one that does not name the tenant is enough


class Probe(Struct, frozen=True, gc=False):
    """A key to look up, made from a request's messages up to some block, or from one model turn."""

    key: int
    is_prefix: bool
    turns_back: int  # how many model turns lie between it and the end of the messages


class IndexKeys:
    """The keys of one request. Prefetching, judging and indexing share this, so that each key is made once."""

    __slots__ = ("_first_probes", "_messages", "_snapshot", "conversation")

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._messages = snapshot, snapshot.all_messages
        self.conversation = conversation_key(snapshot)
        # They reach back to where the request before this one ended, if this is an ordinary next turn.
        self._first_probes: list[Probe] = []
        for probe in _probes(snapshot, self._messages) if self._messages else ():
            self._first_probes.append(probe)
            if probe.turns_back and probe.is_prefix:
                break

    def listed(self) -> set[int]:
        """The keys under which the request is indexed."""
        snapshot = self._snapshot
        if snapshot.unanswered:  # only its own retry needs to find it
            return {_key(snapshot, "prefix", snapshot.messages.prefix)} if snapshot.messages else set()
        keys = {self.conversation}
        if snapshot.partial or snapshot.api == "openai-responses" or _has_threads(snapshot):
            for name in call_names(snapshot):
                keys.add(response_key(snapshot, name))
        if caches_unasked(snapshot):
            keys.add(implicit_key(snapshot))
        elif snapshot.usage.cache_write_tokens and snapshot.markers and rules_for(snapshot).family == "unknown":
            keys.add(marked_key(snapshot))
        if messages := self._messages:
            keys.add(self._first_probes[0].key)
            if messages.count <= OPENING_BLOCKS:
                keys.add(opening_key(snapshot, messages))
            turn_keys = [probe.key for probe in self._first_probes if not (probe.is_prefix or probe.turns_back)]
            # Only a conversation's first request is worth finding by every anchor.
            heads = _head_keys(snapshot, anchors_of(snapshot)[:1]) if turn_keys else head_keys(snapshot)
            keys.update(turn_keys, heads)
            if not turn_keys and _system_was_new(snapshot):
                keys.update(variant_keys(snapshot, own=True))
        elif snapshot.system and not snapshot.usage.cache_read_tokens:
            keys.update(variant_keys(snapshot, own=True))
        return keys

    def likely(self) -> list[int]:
        """The keys that judging the request will most likely look up."""
        snapshot = self._snapshot
        if snapshot.parent_id:
            return [response_key(snapshot, snapshot.parent_id)]
        if not self._messages:
            return [self.conversation]
        probes = self._first_probes[:_LIKELY_PROBES]
        is_next_turn = probes[-1].turns_back and probes[-1].is_prefix
        if is_next_turn and read_little(snapshot):  # the search then looks one turn further back
            probes = list(takewhile(lambda probe: probe.turns_back <= 2, islice(self.probes(), _LIKELY_PROBES)))
        keys = [probe.key for probe in probes]
        return keys if is_next_turn else [*keys, self.conversation, *head_keys(snapshot)]

    def probes(self) -> Iterator[Probe]:
        """Where a request that this one continues may have ended, latest first."""
        yield from self._first_probes
        if self._messages and self._first_probes[-1].turns_back:
            yield from islice(_probes(self._snapshot, self._messages), len(self._first_probes), None)


def read_little(snapshot: Snapshot) -> bool:
    """Whether a request's usage suggests a miss. That only decides how much to load ahead, and never a verdict."""
    usage = snapshot.usage
    return usage.cache_read_tokens is not None and usage.cache_read_tokens < usage.prompt_tokens / 2


def _probes(snapshot: Snapshot, messages: Node) -> Iterator[Probe]:
    """Reads no node before it is needed, because in a collector each is a row."""
    yield Probe(_key(snapshot, "prefix", messages.prefix), True, 0)
    turns_back, output, following = 0, list[Block](), None
    for node in messages.ancestry():
        if not (blocks := node.blocks):
            continue
        if blocks[-1].role == "assistant":
            output += reversed(blocks)
        else:
            if output:
                for key in _turn_keys(snapshot, output, blocks[-1].fingerprint):
                    yield Probe(key, False, turns_back)
                turns_back, output = turns_back + 1, []
            # No request ends inside a model turn, or between the results of one.
            if following and following.kind != "tool_result":
                yield Probe(_key(snapshot, "prefix", node.prefix), True, turns_back)
            for prefix in _endings_within(node) if len(blocks) > 1 else ():
                yield Probe(_key(snapshot, "prefix", prefix), True, turns_back)
        following = blocks[0]
    for key in _turn_keys(snapshot, output, 0):
        yield Probe(key, False, turns_back)


def _endings_within(message: Node) -> list[int]:
    """Where a request may have ended before more was added to its last message, longest first."""
    prefix, endings = (message.parent or EMPTY).prefix, []
    for block, following in pairwise(message.blocks):
        prefix = extend_prefix(prefix, block)
        if following.kind != "tool_result":
            endings.append(prefix)
    return endings[::-1]


def _turn_keys(snapshot: Snapshot, output: list[Block], question: int) -> list[int]:
    """Two keys for a model turn: one from a tool call's id and one from its content.

    The first still matches after the call is re-encoded, and the second after its id is changed. `output` is the
    turn's blocks, last first, and `question` the fingerprint of the block before them.
    """
    call = text = None
    for block in output:
        if block.call:
            call = call or block
        elif is_model_output(block):
            text = text or block
    keys = []
    if call:
        keys.append(_key(snapshot, "call", call.call, call.name))
    if text and text.size >= DISTINCTIVE_SIZE:
        keys.append(_key(snapshot, "turn", text.fingerprint))
    elif call:
        keys.append(_key(snapshot, "turn", call.fingerprint))
    elif text:
        keys.append(_key(snapshot, "turn", text.fingerprint, question))
    return keys


def conversation_key(snapshot: Snapshot) -> int:
    tags = snapshot.tags
    names = (tags.get("conversation"), tags.get("agent"), tags.get("source"), tags.get("environment"))
    return fingerprint(("conversation", names), snapshot.untimed_capture)


def opening_key(snapshot: Snapshot, messages: Node) -> int:
    """Finds a conversation's own request among any number of others that open with the same messages."""
    head = (snapshot.model, (snapshot.tools or EMPTY).prefix, (snapshot.system or EMPTY).prefix)
    settings = (sorted(snapshot.settings.items()), sorted(snapshot.scope.items()))
    return _key(snapshot, "opening", messages.prefix, snapshot.tags.get("conversation"), head, settings)


def response_key(snapshot: Snapshot, response_id: str) -> int:
    return fingerprint(("response", response_id), snapshot.untimed_capture)


def _has_threads(snapshot: Snapshot) -> bool:
    betas = snapshot.settings.get("betas")
    return bool(betas) and "threads" in str(betas)


def caches_unasked(snapshot: Snapshot) -> bool:
    """Whether a request's usage shows a cache that needs no markers: it had none, or it read and wrote nothing."""
    usage = snapshot.usage
    if snapshot.markers:
        return bool(usage.cache_read_tokens and not usage.cache_write_tokens and not rules_for(snapshot).needs_markers)
    return bool(snapshot.api and (usage.cache_read_tokens or (usage.cache_write_tokens and snapshot.markers == ())))


def marked_key(snapshot: Snapshot) -> int:
    """Holds the requests for which this host and an unknown model wrote to the cache at a marker."""
    return fingerprint(("marked", snapshot.host, snapshot.model), snapshot.untimed_capture)


def implicit_key(snapshot: Snapshot) -> int:
    """Holds the requests for which this host and model cached without being asked."""
    return fingerprint(("implicit", snapshot.host, snapshot.model), snapshot.untimed_capture)


def head_keys(snapshot: Snapshot) -> list[int]:
    """Keys that other conversations with nearly the same opening are likely to share."""
    anchors = anchors_of(snapshot)
    if document := opening_document(snapshot):
        anchors += (min(content_of(document))[0],)
    return _head_keys(snapshot, anchors)


def variant_keys(snapshot: Snapshot, *, own: bool) -> list[int]:
    """Keys that link system prompts whose longest early line differs, as when it names a tenant.

    Each of the next longest lines has two keys, and a bit of the longest line's hash chooses the request's `own`.
    So the other one holds only prompts with another longest line, however many requests this tenant sends.
    """
    lines = longest_lines(snapshot.system or EMPTY)
    return [
        _key(snapshot, "variant", sender_of(snapshot), line, fingerprint(line, lines[0]) % 2 == own)
        for line in lines[1 : 1 + _VARIANT_LINES]
    ]


def _system_was_new(snapshot: Snapshot) -> bool:
    """Whether the read seems to have ended before the middle of the system prompt."""
    usage, middle = snapshot.usage, section_start(snapshot, "system") + (snapshot.system or EMPTY).weight / 2
    return (usage.cache_read_tokens or 0) * total_weight(snapshot) <= usage.prompt_tokens * middle


def _head_keys(snapshot: Snapshot, anchors: tuple[int, ...]) -> list[int]:
    return [_key(snapshot, "head", snapshot.model, anchor) for anchor in anchors]


def _key(snapshot: Snapshot, *parts: object) -> int:
    return fingerprint((snapshot.fingerprint_version, parts), snapshot.untimed_capture)
