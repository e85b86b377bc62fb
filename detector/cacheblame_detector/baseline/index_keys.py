"""The keys under which a request is indexed, so that later requests find it in a few lookups."""

from collections.abc import Iterator
from itertools import islice, takewhile

from cacheblame.model.dedupe import call_names
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.anchors import OPENING_BLOCKS, head_keys
from cacheblame_detector.baseline.history import prompt_key
from cacheblame_detector.baseline.message_keys import Probe, probes_of
from cacheblame_detector.baseline.variants import system_was_new, variant_keys
from cacheblame_detector.rules import rules_for

_LIKELY_PROBES = 16  # an ordinary next turn finds its baseline within the first few


class IndexKeys:
    """The keys of one request. Prefetching, judging and indexing share this, so that each key is made once."""

    __slots__ = ("_first_probes", "_messages", "_snapshot", "conversation")

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._messages = snapshot, snapshot.all_messages
        self.conversation = conversation_key(snapshot)
        # They reach back to where the request before this one ended, if this is an ordinary next turn.
        self._first_probes: list[Probe] = []
        for probe in probes_of(snapshot, self._messages) if self._messages else ():
            self._first_probes.append(probe)
            if probe.turns_back and probe.is_prefix:
                break

    def listed(self) -> set[int]:
        """The keys under which the request is indexed."""
        snapshot = self._snapshot
        if snapshot.unanswered:  # only its own retry needs to find it
            return {prompt_key(snapshot, "prefix", snapshot.messages.prefix)} if snapshot.messages else set()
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
            keys.update(turn_keys, head_keys(snapshot, only_first=bool(turn_keys)))
            if not turn_keys and system_was_new(snapshot):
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
            yield from islice(probes_of(self._snapshot, self._messages), len(self._first_probes), None)


def read_little(snapshot: Snapshot) -> bool:
    """Whether a request's usage suggests a miss. That only decides how much to load ahead, and never a verdict."""
    usage = snapshot.usage
    return usage.cache_read_tokens is not None and usage.cache_read_tokens < usage.prompt_tokens / 2


def conversation_key(snapshot: Snapshot) -> int:
    tags = snapshot.tags
    names = (tags.get("conversation"), tags.get("agent"), tags.get("source"), tags.get("environment"))
    return fingerprint(("conversation", names), snapshot.untimed_capture)


def opening_key(snapshot: Snapshot, messages: Node) -> int:
    """Finds a conversation's own request among any number of others that open with the same messages."""
    head = (snapshot.model, (snapshot.tools or EMPTY).prefix, (snapshot.system or EMPTY).prefix)
    settings = (sorted(snapshot.settings.items()), sorted(snapshot.scope.items()))
    return prompt_key(snapshot, "opening", messages.prefix, snapshot.tags.get("conversation"), head, settings)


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
