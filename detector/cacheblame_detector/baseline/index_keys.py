"""The keys under which a request is indexed, so that later requests find it in a few lookups."""

from collections.abc import Iterator
from itertools import islice, pairwise

from msgspec import Struct

from cacheblame.model.dedupe import call_names
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Block, Node, extend_prefix
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.anchors import anchors_of, document_of
from cacheblame_detector.diff.alignment import DISTINCTIVE_SIZE, content_of, is_model_output
from cacheblame_detector.rules import rules_for

OPENING_BLOCKS = 42  # room for twenty example exchanges and a question. Longer histories are rarely shared
_LIKELY_PROBES = 16  # an ordinary next turn finds its baseline within the first few


class Probe(Struct, frozen=True, gc=False):
    """A key to look up, made from a request's messages up to some block, or from one model turn."""

    key: int
    is_prefix: bool
    turns_back: int  # how many model turns lie between it and the end of the messages


class ModelTurn(Struct, frozen=True):
    """What the model said, between two messages of the user."""

    question: int  # the fingerprint of the block before it
    output: list[Block]  # last first
    endings: list[int]  # the prefixes after it at which a request may have ended, longest first


def index_keys(snapshot: Snapshot) -> set[int]:
    if snapshot.unanswered:  # only its own retry needs to find it
        return {_key(snapshot, "prefix", snapshot.messages.prefix)} if snapshot.messages else set()
    keys = {conversation_key(snapshot)}
    if snapshot.partial or snapshot.api == "openai-responses" or "threads" in str(snapshot.settings.get("betas")):
        keys |= {response_key(snapshot, name) for name in call_names(snapshot)}
    if caches_unasked(snapshot):
        keys.add(implicit_key(snapshot))
    elif snapshot.usage.cache_write_tokens and snapshot.markers and rules_for(snapshot).family == "unknown":
        keys.add(marked_key(snapshot))
    if messages := snapshot.all_messages:
        keys.add(_key(snapshot, "prefix", messages.prefix))
        if messages.count <= OPENING_BLOCKS:
            keys.add(opening_key(snapshot, messages))
        turn_keys = _turn_keys(snapshot, next(_turns(messages)))
        # Only a conversation's first request is worth finding by every anchor.
        keys.update(turn_keys, _head_keys(snapshot, anchors_of(snapshot)[:1]) if turn_keys else head_keys(snapshot))
    return keys


def likely_keys(snapshot: Snapshot) -> set[int]:
    """The keys that judging a request will most likely look up."""
    if snapshot.parent_id:
        return {response_key(snapshot, snapshot.parent_id)}
    messages = snapshot.all_messages
    if not messages:
        return {conversation_key(snapshot)}
    keys: set[int] = set()
    for probe in islice(probes(snapshot, messages), _LIKELY_PROBES):
        keys.add(probe.key)
        if probe.is_prefix and probe.turns_back:
            return keys
    return keys | {conversation_key(snapshot), *head_keys(snapshot)}


def probes(snapshot: Snapshot, messages: Node) -> Iterator[Probe]:
    """Where a request that this one continues may have ended, latest first."""
    for turns_back, turn in enumerate(_turns(messages)):
        for prefix in turn.endings:
            yield Probe(_key(snapshot, "prefix", prefix), True, turns_back)
        for key in _turn_keys(snapshot, turn):
            yield Probe(key, False, turns_back)


def _turns(messages: Node) -> Iterator[ModelTurn]:
    """Latest first. The last one has only endings, if the user spoke first."""
    endings, output = [messages.prefix], list[Block]()
    following = None
    for node in messages.ancestry():
        if not node.blocks:
            continue
        last = node.blocks[-1]
        if last.role == "assistant":
            output += reversed(node.blocks)
        else:
            if output:
                yield ModelTurn(last.fingerprint, output, endings)
                endings, output = [], []
            # No request ends inside a model turn, or between the results of one.
            if following and following.kind != "tool_result":
                endings.append(node.prefix)
            if len(node.blocks) > 1:
                endings += _endings_within(node)
        following = node.blocks[0]
    yield ModelTurn(0, output, endings)


def _endings_within(message: Node) -> list[int]:
    """Where a request may have ended before more was added to its last message, longest first."""
    prefix, endings = (message.parent or EMPTY).prefix, []
    for block, following in pairwise(message.blocks):
        prefix = extend_prefix(prefix, block)
        if following.kind != "tool_result":
            endings.append(prefix)
    return endings[::-1]


def _turn_keys(snapshot: Snapshot, turn: ModelTurn) -> list[int]:
    """Two keys for a model turn: one from a tool call's id and one from its content.

    The first still matches after the call is re-encoded, and the second after its id is changed.
    """
    call = text = None
    for block in turn.output:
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
        keys.append(_key(snapshot, "turn", text.fingerprint, turn.question))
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
    if document := document_of(snapshot):
        anchors += (min(content_of(document))[0],)
    return _head_keys(snapshot, anchors)


def _head_keys(snapshot: Snapshot, anchors: tuple[int, ...]) -> list[int]:
    return [_key(snapshot, "head", snapshot.model, anchor) for anchor in anchors]


def _key(snapshot: Snapshot, *parts: object) -> int:
    return fingerprint((snapshot.fingerprint_version, parts), snapshot.untimed_capture)
