"""Finds the earlier request that a request continues."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_detector.baseline.history import DEPTH, History
from cacheblame_detector.baseline.index_keys import (
    OPENING_BLOCKS,
    conversation_key,
    head_keys,
    opening_key,
    probes,
    response_key,
)
from cacheblame_detector.baseline.relation import (
    keeps_a_turn,
    may_be_a_stranger,
    relation_by_answer,
    resemble,
    same_head,
    tagged_apart,
    tagged_together,
    was_compacted,
)
from cacheblame_detector.diff.alignment import Split, has_model_turn, split
from cacheblame_detector.results import Relation
from cacheblame_detector.rules import may_have_lapsed

_MAX_PROBES = 200  # about 70 turns. It bounds the cost of a request whose whole history is unknown
_SHIFTED_BLOCKS = 8  # so many different blocks in a row do not recur by chance
_NEAR_TURNS = 3  # once something is found, the search goes only this many turns further: edits are usually recent


class Baseline(Struct, frozen=True):
    """The earlier request that a request is compared with."""

    snapshot: Snapshot
    relation: Relation
    sibling: Snapshot | None = None  # another, later branch off the baseline

    @property
    def is_continued(self) -> bool:
        """Whether the request carries on from its baseline. If not, it can only read the start that they share."""
        return self.relation not in ("sibling", "head")


class Search(Struct, frozen=True):
    """The earlier requests that were found by looking up a request's messages."""

    prefix: Snapshot | None  # a request whose messages it begins with
    relatives: list[Snapshot]  # requests that ended on one of its model turns, after `prefix` was sent
    has_gap: bool  # `prefix` is not the request that its newest model turn answered
    shifted: Snapshot | None = None  # the request that was answered, if a long stretch of it has only moved


class Relative(Struct, frozen=True):
    """A candidate for the baseline whose messages are not a prefix of the request's."""

    shared_blocks: int
    position: Position
    snapshot: Snapshot
    relation: Relation


def find_baseline(snapshot: Snapshot, history: History) -> Baseline | None:
    if snapshot.parent_id and (parent := _latest(response_key(snapshot, snapshot.parent_id), snapshot, history)):
        return Baseline(parent, "parent")
    if messages := snapshot.all_messages:
        return _by_messages(snapshot, messages, history) or _by_tags(snapshot, messages, history)
    previous = _latest(conversation_key(snapshot), snapshot, history)
    return Baseline(previous, "tags" if "conversation" in snapshot.tags else "source") if previous else None


def neighbours(snapshot: Snapshot, history: History) -> list[Snapshot]:
    """Recent requests of any conversation that may open as this one does, latest first."""
    found = {other.position: other for key in head_keys(snapshot) for other in history.earlier(key, snapshot.position)}
    return [found[position] for position in sorted(found, reverse=True)]


def _latest(key: int, snapshot: Snapshot, history: History) -> Snapshot | None:
    return next(history.earlier(key, snapshot.position), None)


def _by_messages(snapshot: Snapshot, messages: Node, history: History) -> Baseline | None:
    search = _search(snapshot, messages, history)
    if search.shifted:
        return Baseline(search.shifted, "turns")
    if search.prefix and not (search.relatives or search.has_gap):
        return Baseline(search.prefix, "prefix")
    relatives = _relate(snapshot, search.relatives, search)
    if search.has_gap:
        # The request that was answered may have been rewritten so thoroughly that no key leads to it.
        recent = [*history.earlier(conversation_key(snapshot), snapshot.position), *neighbours(snapshot, history)]
        recent = _since(search.prefix, (other for other in recent if not tagged_apart(other, snapshot)))
        relatives += (each for each in _relate(snapshot, recent, search) if each.relation != "sibling")
    best = max(relatives, key=lambda each: (each.shared_blocks, each.position), default=None)
    if search.prefix and (not best or best.relation == "sibling"):
        return Baseline(search.prefix, "prefix", best.snapshot if best else None)
    return Baseline(best.snapshot, best.relation) if best else None


def _search(snapshot: Snapshot, messages: Node, history: History) -> Search:
    """Looks up the messages from their end backwards, until it has the request that they extend."""
    prefix: Snapshot | None = None
    older: Snapshot | None = None  # a request that ended earlier still
    relatives: list[Snapshot] = []
    turns_back = 0
    for probe in islice(probes(snapshot, messages), _MAX_PROBES):
        if prefix and probe.turns_back > turns_back + _NEAR_TURNS:
            break
        found = history.earlier(probe.key, snapshot.position)
        if not probe.is_prefix:
            relatives += (met := list(found))
            if not prefix and probe.turns_back == 1 and len(relatives) == 1 and _has_shifted(relatives[0], snapshot):
                return Search(None, [], has_gap=False, shifted=relatives[0])
            if probe.turns_back >= _NEAR_TURNS and any(keeps_a_turn(_parted(other, snapshot)) for other in met):
                break
        elif candidate := _closest(snapshot, found, history):
            if prefix:
                older = candidate
                prefix = _likelier(snapshot, prefix, older, is_answered=probe.turns_back <= 1)
                break
            prefix, turns_back = candidate, probe.turns_back
            if same_head(prefix, snapshot) and not may_have_lapsed(prefix, snapshot):
                break
    if prefix and not older and not same_head(prefix, snapshot) and may_be_a_stranger(prefix, snapshot, turns_back > 0):
        prefix = None
    has_gap = turns_back > 1 if prefix else has_model_turn(messages)
    return Search(prefix, relatives and _since(prefix, relatives), has_gap)


def _has_shifted(old: Snapshot, new: Snapshot) -> bool:
    """Whether two long histories differ early and end alike, as in a sliding window. No other need then be tried."""
    parted = _parted(old, new)
    ending = [block.fingerprint for block in parted.old[-_SHIFTED_BLOCKS:]]
    if len(parted.old) <= _SHIFTED_BLOCKS or tagged_apart(old, new):
        return False
    recent = {block.fingerprint for block in parted.new[-3 * _SHIFTED_BLOCKS :]}
    return len(set(ending)) > _SHIFTED_BLOCKS / 2 and recent.issuperset(ending)


def _closest(snapshot: Snapshot, found: Iterable[Snapshot], history: History) -> Snapshot | None:
    """Of the requests that ended on the same messages, the one that most likely belongs to this conversation."""
    others = []
    for other in found:
        if same_head(other, snapshot) and not tagged_apart(other, snapshot):
            return other
        others.append(other)
    crowded = others[0].messages if len(others) == DEPTH else None
    if crowded and (own := _latest(opening_key(snapshot, crowded), snapshot, history)):
        return own
    if not has_model_turn(snapshot.messages or EMPTY):
        others = [other for other in others if not tagged_apart(other, snapshot)]
    for is_close in (tagged_together, same_head):
        if close := next((other for other in others if is_close(other, snapshot)), None):
            return close
    # Several heads with the same messages are several conversations, and nothing says which of them this one is.
    return others[0] if others and all(same_head(others[0], other) for other in others) else None


def _likelier(snapshot: Snapshot, longer: Snapshot, shorter: Snapshot, is_answered: bool) -> Snapshot:
    """Chooses between two requests that this one begins with."""
    if is_answered and same_head(shorter, snapshot) and not same_head(longer, snapshot):
        return shorter  # one script is run against several prompts, and each run continues its own
    # A replay of old traffic continues its own previous request, not the old one that it repeats.
    return max(longer, shorter, key=lambda other: other.position)


def _since(prefix: Snapshot | None, requests: Iterable[Snapshot]) -> list[Snapshot]:
    """The requests that were sent after `prefix`, each once."""
    return list({each.position: each for each in requests if not prefix or each.position > prefix.position}.values())


def _relate(snapshot: Snapshot, others: list[Snapshot], search: Search) -> list[Relative]:
    """Keeps the candidates that share at least as much with the request as `search.prefix` does."""
    known = (search.prefix.messages or EMPTY).count if search.prefix else 0
    relatives = []
    for other in others:
        if other.all_messages is None or other.fingerprint_version != snapshot.fingerprint_version:
            continue
        parted = _parted(other, snapshot)
        relation: Relation
        if search.has_gap:
            if not (tagged_together(other, snapshot) or keeps_a_turn(parted) or _is_related(other, snapshot, parted)):
                continue
            relation = "turns" if keeps_a_turn(parted) else relation_by_answer(other.all_messages, parted)
        elif parted.count >= known:
            relation = "turns" if keeps_a_turn(parted) and not tagged_apart(other, snapshot) else "sibling"
        else:
            continue  # another conversation, in which the model happened to do the same
        shared = parted.shared_count()
        if shared > known or (parted.count == known and (search.prefix or relation != "sibling")):
            relatives.append(Relative(shared, other.position, other, relation))
    return relatives


def _is_related(old: Snapshot, new: Snapshot, parted: Split) -> bool:
    """For requests that neither a tag nor a model turn links. Whole prefixes were weighed by `_search` already."""
    return bool(parted.old) and (parted.count > OPENING_BLOCKS or resemble(old.system, new.system))


def _parted(old: Snapshot, new: Snapshot) -> Split:
    return split(old.messages or EMPTY, new.messages or EMPTY)


def _by_tags(snapshot: Snapshot, messages: Node, history: History) -> Baseline | None:
    """The conversation's latest request from the same agent.

    One tag often covers subagents and helpers too, so the system prompt or the tools must also be alike.
    """
    if "conversation" not in snapshot.tags and not snapshot.compacted:
        return None
    carried_on = snapshot.compacted or has_model_turn(messages)
    for other in history.earlier(conversation_key(snapshot), snapshot.position):
        if other.all_messages is None or other.fingerprint_version != snapshot.fingerprint_version:
            return Baseline(other, "tags") if carried_on else None
        if resemble(other.system, snapshot.system) or (carried_on and other.tools == snapshot.tools != EMPTY):
            return Baseline(other, "tags") if carried_on or was_compacted(other, snapshot) else None
    return None
