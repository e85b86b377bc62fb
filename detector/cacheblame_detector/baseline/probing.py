"""Looks up a request's messages in the index, to find the requests that it may continue."""

from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import DEPTH, History
from cacheblame_detector.baseline.index_keys import IndexKeys, opening_key
from cacheblame_detector.baseline.relation import (
    keeps_a_turn,
    may_be_a_stranger,
    same_head,
    tagged_apart,
    tagged_together,
)
from cacheblame_detector.diff.alignment import Split, has_model_turn, split
from cacheblame_detector.rules import may_have_lapsed

_MAX_PROBES = 200  # about 70 turns. It bounds the cost of a request whose whole history is unknown
_SHIFTED_BLOCKS = 8  # so many different blocks in a row do not recur by chance
_NEAR_TURNS = 3  # once something is found, the search goes only this many turns further: edits are usually recent


class Search(Struct, frozen=True):
    """The earlier requests that were found by looking up a request's messages."""

    prefix: Snapshot | None  # a request whose messages it begins with
    relatives: list[Snapshot]  # requests that ended on one of its model turns, after `prefix` was sent
    has_gap: bool  # `prefix` is not the request that its newest model turn answered
    shifted: Snapshot | None = None  # the request that was answered, if a long stretch of it has only moved


def look_up_messages(snapshot: Snapshot, messages: Node, keys: IndexKeys, history: History) -> Search:
    """Looks up the messages from their end backwards, until it has the request that they extend."""
    prefix: Snapshot | None = None
    older: Snapshot | None = None  # a request that ended earlier still
    relatives: list[Snapshot] = []
    turns_back = 0
    is_same_head = False  # of `prefix`
    for probe in islice(keys.probes(), _MAX_PROBES):
        if prefix and probe.turns_back > turns_back + _NEAR_TURNS:
            break
        found = history.earlier(probe.key, snapshot)
        if not probe.is_prefix:
            relatives += (met := list(found))
            if not prefix and probe.turns_back == 1 and len(relatives) == 1 and _has_shifted(relatives[0], snapshot):
                return Search(None, [], has_gap=False, shifted=relatives[0])
            if probe.turns_back >= _NEAR_TURNS and any(keeps_a_turn(split_messages(other, snapshot)) for other in met):
                break
        elif candidate := _closest(snapshot, found, history):
            if prefix:
                older = candidate
                prefix = _likelier(snapshot, prefix, older, is_answered=probe.turns_back <= 1)
                break
            prefix, turns_back = candidate, probe.turns_back
            if (is_same_head := same_head(prefix, snapshot)) and not may_have_lapsed(prefix, snapshot):
                break
    if prefix and not older and not is_same_head and may_be_a_stranger(prefix, snapshot, turns_back > 0):
        prefix = None
    has_gap = turns_back > 1 if prefix else has_model_turn(messages)
    return Search(prefix, relatives and sent_after(prefix, relatives), has_gap)


def _has_shifted(old: Snapshot, new: Snapshot) -> bool:
    """Whether two long histories differ early and end alike, as in a sliding window. No other need then be tried."""
    parted = split_messages(old, new)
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
    if not others:
        return None
    crowded = others[0].messages if len(others) == DEPTH else None
    if crowded and (own := next(history.earlier(opening_key(snapshot, crowded), snapshot), None)):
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


def sent_after(prefix: Snapshot | None, requests: Iterable[Snapshot]) -> list[Snapshot]:
    """The requests that were sent after `prefix`, each once."""
    return list({each.position: each for each in requests if not prefix or each.position > prefix.position}.values())


def split_messages(old: Snapshot, new: Snapshot) -> Split:
    return split(old.messages or EMPTY, new.messages or EMPTY)
