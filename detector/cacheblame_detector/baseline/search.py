"""Finds the earlier request that a request continues."""

from msgspec import Struct

from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_detector.baseline.anchors import OPENING_BLOCKS, head_keys
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.index_keys import IndexKeys, response_key
from cacheblame_detector.baseline.probing import Search, look_up_messages, sent_after, split_messages
from cacheblame_detector.baseline.relation import (
    keeps_a_turn,
    relation_by_answer,
    resemble,
    starts_from_a_summary,
    tagged_apart,
    tagged_together,
)
from cacheblame_detector.diff.alignment import Split, has_model_turn
from cacheblame_detector.results import Relation


class Baseline(Struct, frozen=True):
    """The earlier request that a request is compared with."""

    snapshot: Snapshot
    relation: Relation
    sibling: Snapshot | None = None  # another, later branch off the baseline

    @property
    def is_continued(self) -> bool:
        """Whether the request carries on from its baseline. If not, it can only read the start that they share."""
        return self.relation not in ("sibling", "head")


class Relative(Struct, frozen=True):
    """A candidate for the baseline whose messages are not a prefix of the request's."""

    shared_blocks: int
    position: Position
    snapshot: Snapshot
    relation: Relation


def find_baseline(snapshot: Snapshot, history: History, keys: IndexKeys | None = None) -> Baseline | None:
    parent_id = snapshot.parent_id
    if parent_id and (parent := next(history.earlier(response_key(snapshot, parent_id), snapshot), None)):
        return Baseline(parent, "parent")
    keys = keys or IndexKeys(snapshot)
    if messages := snapshot.all_messages:
        return _by_messages(snapshot, messages, keys, history) or _by_tags(snapshot, messages, keys, history)
    previous = next(history.earlier(keys.conversation, snapshot), None)
    return Baseline(previous, "tags" if "conversation" in snapshot.tags else "source") if previous else None


def neighbours(snapshot: Snapshot, history: History) -> list[Snapshot]:
    """Recent requests of any conversation that may open as this one does, latest first."""
    found = {other.position: other for key in head_keys(snapshot) for other in history.earlier(key, snapshot)}
    return [found[position] for position in sorted(found, reverse=True)]


def _by_messages(snapshot: Snapshot, messages: Node, keys: IndexKeys, history: History) -> Baseline | None:
    search = look_up_messages(snapshot, messages, keys, history)
    if search.shifted:
        return Baseline(search.shifted, "turns")
    if search.prefix and not (search.relatives or search.has_gap):
        return Baseline(search.prefix, "prefix")
    relatives = _relate(snapshot, search.relatives, search)
    if search.has_gap:
        # The request that was answered may have been rewritten so thoroughly that no key leads to it.
        recent = [*history.earlier(keys.conversation, snapshot), *neighbours(snapshot, history)]
        recent = sent_after(search.prefix, (other for other in recent if not tagged_apart(other, snapshot)))
        relatives += (each for each in _relate(snapshot, recent, search) if each.relation != "sibling")
    best = max(relatives, key=lambda each: (each.shared_blocks, each.position), default=None)
    if search.prefix and (not best or best.relation == "sibling"):
        return Baseline(search.prefix, "prefix", best.snapshot if best else None)
    return Baseline(best.snapshot, best.relation) if best else None


def _relate(snapshot: Snapshot, others: list[Snapshot], search: Search) -> list[Relative]:
    """Keeps the candidates that share at least as much with the request as `search.prefix` does."""
    known = (search.prefix.messages or EMPTY).count if search.prefix else 0
    relatives = []
    for other in others:
        if other.all_messages is None or other.fingerprint_version != snapshot.fingerprint_version:
            continue
        parted = split_messages(other, snapshot)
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
    """For requests that no tag or model turn links. `look_up_messages` has already weighed whole prefixes."""
    return bool(parted.old) and (parted.count > OPENING_BLOCKS or resemble(old.system, new.system))


def _by_tags(snapshot: Snapshot, messages: Node, keys: IndexKeys, history: History) -> Baseline | None:
    """The conversation's latest request from the same agent.

    One tag often covers subagents and helpers too, so the system prompt or the tools must also be alike.
    """
    if "conversation" not in snapshot.tags and not snapshot.compacted:
        return None
    carried_on = snapshot.compacted or has_model_turn(messages)
    for other in history.earlier(keys.conversation, snapshot):
        if other.all_messages is None or other.fingerprint_version != snapshot.fingerprint_version:
            return Baseline(other, "tags") if carried_on else None
        if resemble(other.system, snapshot.system) or (carried_on and other.tools == snapshot.tools != EMPTY):
            return Baseline(other, "tags") if carried_on or starts_from_a_summary(other, snapshot) else None
    return None
