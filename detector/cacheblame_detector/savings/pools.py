"""Which requests are replayed together: a workload's to one model, with those of others that share its cache."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.rules import rules_for
from cacheblame_detector.workloads import merge_workloads, prompt_anchor, sender_of, workload_id

_DISTINCTIVE_SYSTEM = 1_000  # characters: sources that agree on a shorter system prompt may share nothing else
# No code sends this many prompts. Its system prompt begins with retrieved text, so the anchor says nothing.
_MOST_WORKLOADS = 12
_LEAST_SHARE = 0.05


def has_bodies(snapshot: Snapshot) -> bool:
    return snapshot.all_messages is not None and snapshot.markers is not None


def pools(snapshots: Sequence[Snapshot], prices: Prices) -> dict[str, list[Snapshot]]:
    """By an id that stays the same as traffic goes on. The snapshots keep their order."""
    ids = list(map(workload_id, snapshots))
    samples = dict(zip(ids, snapshots, strict=True))
    merged = merge_workloads(samples[id] for id, _ in Counter(ids).most_common())
    counts = Counter(map(merged.__getitem__, ids))
    by_sender = defaultdict(list)
    for id in counts:
        by_sender[sender_of(samples[id])].append(id)
    prompts: dict[int, object] = {}
    for sender, own in by_sender.items():
        least = _LEAST_SHARE * sum(counts[id] for id in own) if len(own) > _MOST_WORKLOADS else 0
        for id in own:
            sample = samples[id]
            is_shareable = (sample.system or EMPTY).weight >= _DISTINCTIVE_SYSTEM
            prompts[id] = sender if counts[id] < least else (sender[:2], prompt_anchor(sample)) if is_shareable else id
    grouped = defaultdict(list)
    for id, snapshot in zip(ids, snapshots, strict=True):
        comparable = (
            has_bodies(snapshot),
            not prices.rates(snapshot),
            snapshot.untimed_capture,
            snapshot.fingerprint_version,
        )
        # Without prompts only the lifetime can be advised, and an agent has one setting for all its models.
        model = snapshot.model if comparable[0] else rules_for(snapshot).family
        grouped[prompts[merged[id]], model, comparable].append(snapshot)
    return {f"{fingerprint(key):016x}"[-12:]: members for key, members in grouped.items()}
