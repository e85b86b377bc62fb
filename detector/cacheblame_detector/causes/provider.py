"""Words a miss on the provider's or server's side, with what the user can do about it on that kind of host."""

import re

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.hosts import host_kind
from cacheblame_detector.baseline.lineage import ReadEnd
from cacheblame_detector.causes.cache_state import is_erratic
from cacheblame_detector.results import Reason
from cacheblame_detector.rules import rules_for

_CROSS_REGION = re.compile(r"(us|eu|apac|jp|au|global)\.")  # how the ids of Bedrock's profiles begin


def provider_miss(new: Snapshot, evidence: str, reach: ReadEnd | None = None) -> Reason:
    server = "server" if host_kind(new.host) == "private" else "provider"
    if not (reach and reach.exact):
        how = "as after an eviction or on a replica that had not seen it"
    elif reach.back > 1:
        how = "but had an older request of the conversation, as another replica would"
    else:
        how = "but had the request before, as another replica would, or a cache whose latest write is not yet visible"
    return Reason(
        "provider_miss",
        "",
        f"The {server} misses prompts that it had cached",
        f"The {server} did not have the unchanged prompt in its cache, {how}",
        _fix(new),
        evidence=(evidence,),
    )


def _fix(new: Snapshot) -> str:
    kind, family = host_kind(new.host), rules_for(new).family
    if kind == "private" and family in ("unknown", "deepseek"):
        return (
            "With several replicas, route each conversation to one of them. With one server, check that it did not "
            "restart, and give it more cache memory or slots so that conversations do not evict each other."
        )
    if new.settings.get("skills"):
        return (
            "The provider adds its own text for the skills in `container`, and that text can vary. If every request "
            "misses, try it without them, and report it to the provider with both request ids."
        )
    if is_erratic(new):
        explicit = " An explicit cache (cachedContent) is the only guarantee." if family == "gemini" else ""
        return f"Nothing in the application: this provider's automatic cache is best effort.{explicit}"
    if family == "gpt" and kind != "unknown" and not new.scope.get("prompt_cache_key"):
        return "Give requests that share a prefix the same prompt_cache_key, so that they reach the same machine."
    if _CROSS_REGION.match(new.model) and kind == "provider":
        return "A cross-region inference profile may send a request to a region that has not cached it. Try one region."
    if new.host.endswith("openrouter.ai"):
        return "Pin the conversation to one upstream, with provider.order or a session id."
    if kind in ("private", "other"):
        return f"Check that {new.host} keeps a conversation on one account and upstream, and leaves prompts unchanged."
    return "Nothing in the application. If it persists, send the provider both request ids."
