"""What kind of cache a request met, from the provider's rules and from what it has been seen to do."""

from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.index_keys import implicit_key
from cacheblame_detector.rules import rules_for

# Hosts whose read of 0 is believed at once. A gateway in front of them may report every read as 0.
_CACHING_HOSTS = ("api.openai.com", ".openai.azure.com")


def needs_markers(snapshot: Snapshot, history: History) -> bool:
    if snapshot.settings.get("cache_mode") == "explicit":
        return True
    if not rules_for(snapshot).needs_markers or (snapshot.markers == () and snapshot.usage.cache_read_tokens):
        return False
    if snapshot.markers is None:
        return True
    return not any(other.markers == () for other in history.earlier(implicit_key(snapshot), snapshot.position))


def left_cached(snapshot: Snapshot) -> int:
    """The tokens that a request left cached: its read and write, or its whole prompt if writes are not reported."""
    rules, usage = rules_for(snapshot), snapshot.closing_usage
    read, write = usage.cache_read_tokens or 0, usage.cache_write_tokens
    if write or snapshot.settings.get("cached_content") or snapshot.settings.get("cache_mode") == "explicit":
        return read + (write or 0)
    if rules.needs_markers:
        implicit = snapshot.markers == () and read > 0
    else:
        implicit = rules.automatic or write is None or bool(snapshot.api)
    return usage.prompt_tokens if implicit and usage.prompt_tokens >= (rules.minimum_tokens or 0) else read


def was_surely_cached(snapshot: Snapshot, history: History) -> bool:
    """Whether a request is known to have been cached. A server that never reported a read may have no cache."""
    usage = snapshot.closing_usage
    if usage.cache_write_tokens or (snapshot.host.endswith(_CACHING_HOSTS) and rules_for(snapshot).automatic):
        return True
    if rules_for(snapshot).best_effort:
        return False
    return bool(usage.cache_read_tokens or next(history.earlier(implicit_key(snapshot), snapshot.position), None))
