"""What kind of cache a request met. What a host has been seen to do outranks what its model's name suggests."""

import re
from itertools import takewhile

from msgspec.structs import replace

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.hosts import host_kind
from cacheblame.providers.models import APIS_WITH_MARKERS
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.index_keys import caches_unasked, implicit_key, marked_key
from cacheblame_detector.baseline.lineage import lineage
from cacheblame_detector.diff.offsets import SLACK, blocks_between, marker_offsets, tokens_up_to, total_weight
from cacheblame_detector.pricing.list_prices import list_price
from cacheblame_detector.rules import rules_for

LARGEST_MINIMUM_TOKENS = 4_096  # no documented model needs a longer prefix, so it stands in for an unknown minimum
# Sizes are known in characters. Hardly any text falls outside these bounds.
MIN_CHARACTERS_PER_TOKEN, MAX_CHARACTERS_PER_TOKEN = 2, 8
NEARLY_ALL = 0.95  # the rest is within the error of estimating tokens from sizes

# Alibaba's Qwen service takes markers on its OpenAI-style API too, and for some models caches nothing without them.
_QWEN_HOSTS = re.compile(r"(^|\.)(aliyuncs\.com|openrouter\.ai)$")
_MISSES_IN_A_ROW = 2  # before the one being judged. An erratic cache often misses once or twice and then recovers


def needs_markers(snapshot: Snapshot, history: History) -> bool:
    """Whether the host caches only what is marked."""
    if snapshot.settings.get("cache_mode") == "explicit":
        return True
    if snapshot.markers is None:
        return rules_for(snapshot).needs_markers
    if caches_unasked(snapshot) and not (snapshot.markers and is_hosted_qwen(snapshot)):
        return False
    if not (_should_need_markers(snapshot) or _has_cached_when_asked(snapshot, history)):
        return False
    unasked = history.earlier(implicit_key(snapshot), snapshot)
    return not any(other.markers == () or (other.markers and not is_hosted_qwen(other)) for other in unasked)


def _should_need_markers(snapshot: Snapshot) -> bool:
    """A self-hosted server that speaks Anthropic's API takes markers and does nothing with them."""
    rules = rules_for(snapshot)
    if rules.needs_markers or is_hosted_qwen(snapshot):
        return True
    reports_writes = rules.family == "unknown" and snapshot.usage.cache_write_tokens is not None
    return snapshot.api in APIS_WITH_MARKERS and reports_writes and host_kind(snapshot.host) != "private"


def is_hosted_qwen(snapshot: Snapshot) -> bool:
    at_alibaba = "alibaba" in str(snapshot.scope.get("upstream") or "alibaba").lower()  # OpenRouter has others too
    return "qwen" in snapshot.model.lower() and at_alibaba and bool(_QWEN_HOSTS.search(snapshot.host))


def _has_cached_when_asked(snapshot: Snapshot, history: History) -> bool:
    if rules_for(snapshot).family != "unknown":
        return False
    wrote = bool(snapshot.markers and snapshot.usage.cache_write_tokens)
    return wrote or any(history.earlier(marked_key(snapshot), snapshot))


def left_cached(snapshot: Snapshot, explicit: bool) -> int:
    """The tokens that a request left cached: its read and write, or its whole prompt if writes are not reported."""
    usage = snapshot.closing_usage
    read, write = usage.cache_read_tokens or 0, usage.cache_write_tokens
    if explicit and marked_but_not_billed(snapshot):
        return _surely_marked(snapshot)
    if explicit or write or snapshot.settings.get("cached_content"):
        return read + (write or 0)
    rules = rules_for(snapshot)
    implicit = rules.automatic or write is None or bool(snapshot.api)
    return usage.prompt_tokens if implicit and usage.prompt_tokens >= (rules.minimum_tokens or 0) else read


def marked_but_not_billed(snapshot: Snapshot) -> bool:
    """Whether a request's usage shows clearly fewer tokens as read and written than its last marker covers."""
    usage = snapshot.usage
    if not snapshot.markers or usage.cache_read_tokens is None or snapshot.summed or not snapshot.all_messages:
        return False
    if cached := usage.cache_read_tokens + (usage.cache_write_tokens or 0):
        return cached < usage.prompt_tokens * NEARLY_ALL and cached < _surely_marked(snapshot) * NEARLY_ALL
    # A provider that caches nothing more likely has a higher minimum than is documented.
    minimum = rules_for(snapshot).minimum_tokens if host_kind(snapshot.host) != "provider" else None
    marked = tokens_up_to(snapshot, marker_offsets(snapshot)[-1], usage.prompt_tokens)
    return marked > (minimum or LARGEST_MINIMUM_TOKENS) * SLACK


def hides_cache_counts(snapshot: Snapshot) -> bool:
    """Whether a gateway reports nothing as cached, while the rest of its usage shows that something was."""
    usage = snapshot.usage
    if usage.cache_read_tokens or usage.cache_write_tokens or not snapshot.markers:
        return False
    if host_kind(snapshot.host) == "provider" or not rules_for(snapshot).needs_markers:
        return False
    if snapshot.reported_cost_usd and (price := list_price(snapshot, snapshot.model, usage.prompt_tokens)):
        half_read = usage.prompt_tokens * price.input / 2 + (usage.output_tokens or 0) * price.output
        if snapshot.reported_cost_usd * 1e6 < half_read:
            return True
    # Anthropic's input count leaves out what was read and written, so without those it is too small for the prompt.
    weight = total_weight(snapshot)
    is_too_small = usage.prompt_tokens * MAX_CHARACTERS_PER_TOKEN < weight
    return is_too_small and not any(block.media for block in blocks_between(snapshot, 0, weight))


def without_false_zeros(snapshot: Snapshot) -> Snapshot:
    """The call with its cache counts unknown if a gateway hid them, so that no total or forecast takes them for 0."""
    if snapshot.usage.cache_read_tokens != 0 or not hides_cache_counts(snapshot):
        return snapshot
    return replace(snapshot, usage=replace(snapshot.usage, cache_read_tokens=None, cache_write_tokens=None))


def _surely_marked(snapshot: Snapshot) -> int:
    """The fewest tokens that its last marker can cover: what follows it is given a token for each character."""
    end, total = marker_offsets(snapshot)[-1], total_weight(snapshot)
    marked = snapshot.usage.prompt_tokens - (total - end)
    return marked if marked > 0 and not any(block.media for block in blocks_between(snapshot, end, total)) else 0


def is_erratic(snapshot: Snapshot) -> bool:
    """Whether the cache often misses for no reason. DeepSeek's does, but its open models also run on other servers."""
    rules = rules_for(snapshot)
    return rules.best_effort and not (rules.family == "deepseek" and host_kind(snapshot.host) == "private")


def was_surely_cached(old: Snapshot, new: Snapshot, history: History) -> bool:
    """Whether `old` should have been in the cache. A server that has never reported a read may have none."""
    usage = old.closing_usage
    if usage.cache_write_tokens:
        return True
    if is_erratic(old):
        # It may take many requests to warm up, so only a run of misses after a real read counts.
        requests = list(lineage(old, history))
        cold = list(takewhile(lambda request: not request.usage.cache_read_tokens, requests))
        return not new.usage.cache_read_tokens and _MISSES_IN_A_ROW <= len(cold) < len(requests)
    if rules_for(old).automatic and host_kind(old.host) == "provider":  # a gateway may report every read as 0
        return True
    reads = usage.cache_read_tokens or new.usage.cache_read_tokens
    return bool(reads or any(history.earlier(implicit_key(old), old)))
