"""Which requests are replayed together: a workload's to one model, with those of others that share its cache."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import cache_rules
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.calls import TYPICAL_RATES, ReplayCall, billed_rates
from cacheblame_detector.workloads import merge_workloads, sender_of, workload_id

_MIN_SHARED_HEAD = 2_000  # characters: no provider caches less
# No code sends this many prompts. Its system prompt begins with retrieved text, so the anchor says nothing.
_MAX_WORKLOADS = 12
_MIN_SHARE = 0.05


class Pool(NamedTuple):
    snapshots: list[Snapshot]
    measured: list[ReplayCall]  # of those that report their cache read


def has_bodies(snapshot: Snapshot) -> bool:
    return snapshot.markers is not None and snapshot.all_messages is not None


def pools(snapshots: Sequence[Snapshot], prices: Prices) -> dict[str, Pool]:
    """By an id that stays the same as traffic goes on. The snapshots keep their order."""
    ids = list(map(workload_id, snapshots))
    workloads = _workloads(snapshots, ids)
    ids = [workloads[id] for id in ids]
    sharing = _sharing_a_head(snapshots, ids)
    continued = (
        {snapshot.parent_id for snapshot in snapshots if snapshot.partial} if any(map(has_bodies, snapshots)) else ()
    )
    grouped: dict[object, Pool] = defaultdict(lambda: Pool([], []))
    for id, snapshot in zip(ids, snapshots, strict=True):
        # The start of a conversation that goes on without its history would look like a write that nothing reads.
        is_whole = has_bodies(snapshot) and snapshot.id not in continued
        rates = billed_rates(snapshot, prices)
        comparable = (is_whole, not rates, snapshot.untimed_capture)
        # Without prompts only the lifetime can be advised, and an agent has one setting for all its models.
        model = snapshot.model if is_whole else cache_rules(snapshot.model, snapshot.api).family
        pool = grouped[sharing[id], model, comparable, snapshot.fingerprint_version]
        pool.snapshots.append(snapshot)
        if snapshot.usage.cache_read_tokens is not None:
            pool.measured.append(ReplayCall.of(snapshot, rates or TYPICAL_RATES))
    return {f"{fingerprint(key):016x}"[-12:]: pool for key, pool in grouped.items()}


def _workloads(snapshots: Sequence[Snapshot], ids: Sequence[int]) -> dict[int, int]:
    """Maps each id to the one that stands for its workload."""
    samples = dict(zip(ids, snapshots, strict=True))
    requests = Counter(ids)
    merged = merge_workloads(samples[id] for id, _ in requests.most_common())
    by_sender: dict[object, Counter[int]] = defaultdict(Counter)
    for id, count in requests.items():
        by_sender[sender_of(samples[id])][merged[id]] += count
    strays: dict[int, int] = {}
    for sender, counts in by_sender.items():
        if len(counts) > _MAX_WORKLOADS:
            least, shared_id = _MIN_SHARE * counts.total(), fingerprint(sender)
            strays |= {id: shared_id for id, count in counts.items() if count < least}
    return {id: strays.get(workload, workload) for id, workload in merged.items()}


def _sharing_a_head(snapshots: Sequence[Snapshot], ids: Sequence[int]) -> dict[int, int]:
    """Maps each workload to the busiest one that sends the very same tools and system prompt, as side requests do."""
    heads: dict[int, set[object]] = defaultdict(set)
    for id, each in zip(ids, snapshots, strict=True):
        tools, system = each.tools or EMPTY, each.system or EMPTY
        if tools.weight + system.weight >= _MIN_SHARED_HEAD:
            heads[id].add((each.project, each.tags.get("environment"), each.model, tools.prefix, system.prefix))
    owners: dict[object, int] = {}
    sharing = {}
    for id, _ in Counter(ids).most_common():
        sharing[id] = min((owners[head] for head in heads[id] if head in owners), default=id)
        for head in heads[id]:
            owners.setdefault(head, sharing[id])
    return sharing
