"""The call site of an exchange, in the form in which a snapshot carries it."""

import re
from functools import lru_cache

import msgspec

from cacheblame.model.call_site import CallSite
from cacheblame.model.exchange import Exchange
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import digest
from cacheblame.parsing.errors import UnreadableError

# Without the hook, as behind the proxy or in a recording, only the User-Agent says what made a call.
_USER_AGENTS = {
    "ai-sdk": re.compile(r"\bai-sdk/"),
    "javascript": re.compile(r"/JS |\bruntime/(node|bun|deno)|\baws-sdk-js/"),
    "langchain_core": re.compile(r"\blangchain"),
    "litellm": re.compile(r"\blitellm/"),
    "pydantic_ai": re.compile(r"\bpydantic-ai/"),
    "strands": re.compile(r"\bstrands-agents"),
}
_MAX_USER_AGENT = 500


def read_call_site(exchange: Exchange) -> tuple[str, dict[int, str]]:
    """The values for a snapshot's `call_site` and `digest_texts`. Raises `UnreadableError`."""
    try:
        site = msgspec.convert(exchange.call_site or {}, CallSite)
    except msgspec.ValidationError as error:
        raise UnreadableError.of(error, "call_site") from None
    return _stored_form(site, exchange.request_headers.get("user-agent", "")[:_MAX_USER_AGENT])


@lru_cache(maxsize=1024)
def _stored_form(site: CallSite, user_agent: str) -> tuple[str, dict[int, str]]:
    named = tuple(name for name, pattern in _USER_AGENTS.items() if pattern.search(user_agent))
    site = CallSite(site.frames, site.libraries or named)
    if not (site.frames or site.libraries):
        return "", {}
    return digest(site), {fingerprint(site): msgspec.json.encode(site).decode()}
