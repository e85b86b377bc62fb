"""Finds a variant of a system prompt: one whose longest early line differs, as when that line names a tenant.

A workload is known by that line, so without a variant each tenant's misses would be an incident of their own.
"""

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History, prompt_key
from cacheblame_detector.baseline.relation import resemble
from cacheblame_detector.diff.offsets import section_start, total_weight
from cacheblame_detector.workloads import longest_lines, sender_of

_VARIANT_LINES = 3  # one that does not name the tenant is enough


def find_variant(snapshot: Snapshot, history: History) -> Snapshot | None:
    others = (other for key in variant_keys(snapshot, own=False) for other in history.earlier(key, snapshot))
    return next((other for other in others if resemble(other.system, snapshot.system)), None)


def variant_keys(snapshot: Snapshot, *, own: bool) -> list[int]:
    """The keys under which a request is listed (its `own`), or those under which its variants are.

    Each of the next longest lines has two keys, and a bit of the longest line's hash chooses between them.
    So the other key holds only prompts with another longest line, however many requests this tenant sends.
    """
    lines = longest_lines(snapshot.system or EMPTY)
    return [
        prompt_key(snapshot, "variant", sender_of(snapshot), line, fingerprint(line, lines[0]) % 2 == own)
        for line in lines[1 : 1 + _VARIANT_LINES]
    ]


def system_was_new(snapshot: Snapshot) -> bool:
    """Whether the read seems to have ended before the middle of the system prompt."""
    usage, middle = snapshot.usage, section_start(snapshot, "system") + (snapshot.system or EMPTY).weight / 2
    return (usage.cache_read_tokens or 0) * total_weight(snapshot) <= usage.prompt_tokens * middle
