"""What a host's name says about who runs it."""

import re
from functools import lru_cache
from ipaddress import ip_address
from typing import Literal

# "provider" is a model's maker, or a cloud that runs the maker's own service. "private" is the user's own server or
# gateway. "other" is any other public host, such as a reseller, and "unknown" is a source that records none.
HostKind = Literal["provider", "private", "other", "unknown"]

_PROVIDER = re.compile(
    r"(^|\.)(anthropic\.com|openai\.com|chatgpt\.com|googleapis\.com|deepseek\.com"
    r"|(openai|cognitiveservices|services\.ai)\.azure\.com)$|^bedrock[\w.-]*\.(amazonaws\.com|api\.aws)$"
)
_PRIVATE = re.compile(r"^[^.]+$|(^|\.)(internal|local|localhost|lan|corp|svc)(\.|$)|\.(home\.arpa|ts\.net)$")


@lru_cache(maxsize=1024)
def host_kind(host: str) -> HostKind:
    """`host` may end in a port, as in `Snapshot.host`."""
    name = re.sub(r":\d+$", "", host).strip("[]")
    if not name:
        return "unknown"
    try:
        return "other" if ip_address(name).is_global else "private"
    except ValueError:
        return "provider" if _PROVIDER.search(name) else "private" if _PRIVATE.search(name) else "other"
