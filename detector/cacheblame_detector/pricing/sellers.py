"""Finds the price list that applies to a call: that of whoever sold it, and never another seller's."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from cacheblame.providers.hosts import host_kind
from cacheblame.providers.models import canonical_name

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# How LiteLLM, OpenTelemetry and coding agents name sellers, where genai-prices has another name.
_SELLER_IDS = {
    **dict.fromkeys(("bedrock", "bedrock_converse", "amazon-bedrock", "aws.bedrock", "aws_bedrock"), "aws"),
    **dict.fromkeys(("gemini", "vertex", "vertex_ai", "google-vertex", "gcp.gemini", "gcp.vertex_ai"), "google"),
    **dict.fromkeys(("azure_ai", "azure.ai.openai", "azure.ai.inference", "azure-openai-responses"), "azure"),
    **dict.fromkeys(("xai", "x_ai"), "x-ai"),
    "fireworks_ai": "fireworks",
    "github_copilot": "github-copilot",
    "mistral_ai": "mistral",
    "moonshot": "moonshotai",
    "together_ai": "together",
}
# These also name a client library or a wire format, so a call that they are named for can have gone anywhere.
_CLIENT_LIBRARIES = ("openai", "anthropic")
# Models without public weights. A host that answers for one does not run it itself.
_CLOSED = re.compile(r"claude|gpt-(?!oss)|chatgpt|o\d\b|codex|gemini|grok|nova-|deepseek-(chat|reasoner)$")
_GATEWAY_HOST = re.compile(r"gateway|proxy|litellm|helicone|portkey|\.azure-api\.net|\.execute-api\.")
_LOCAL_NAME = re.compile(r"^(ollama|lm_studio|hosted_vllm)|\.gguf$|:(latest|[\dx.]+b\b.*)$")  # "deepseek-r1:8b"
_BEDROCK_ID = re.compile(r"\b(anthropic|amazon)\.[a-z]")


class Listing(NamedTuple):
    seller: str  # its id in genai-prices
    model: "ModelInfo"


@lru_cache(maxsize=1024)
def find_listing(host: str, seller: str, model: str) -> Listing | None:
    """`host` and `seller` are as in a snapshot, and either may be empty."""
    model = model.lower()
    if not model or _LOCAL_NAME.search(model):
        return None
    for provider, name in _candidates(host, seller.lower(), model):
        for spelling in (name, canonical_name(name)):
            if listed := provider.find_model(spelling, all_providers=price_lists()):
                return Listing(provider.id, listed)
    return None


@lru_cache(maxsize=1024)
def is_known_host(host: str) -> bool:
    """Whether it is a provider's, or a reseller's that has a price list."""
    return host_kind(host) == "provider" or _at_host(host) is not None


@lru_cache(maxsize=1024)
def may_be_a_reseller(host: str) -> bool:
    """Whether a host may charge prices that are not listed. A user's own gateway pays those of the provider."""
    return host_kind(host) == "other" and not is_known_host(host) and not _GATEWAY_HOST.search(host)


def _candidates(host: str, seller: str, model: str) -> Iterator[tuple["Provider", str]]:
    """The sellers whose lists may apply, best first, each with the name to look up."""
    if provider := _at_host(host) if host else _named(seller) if seller not in _CLIENT_LIBRARIES else None:
        yield provider, model
        return
    prefix, slash, rest = model.partition("/")
    name = canonical_name(model)
    may_be_local = (host or seller not in ("", *_CLIENT_LIBRARIES)) and not _CLOSED.match(name)
    if _BEDROCK_ID.search(model) and (provider := _named("aws")):
        yield provider, model.rpartition("/")[2]
    # A local server names a model as Hugging Face does, after its maker. Only a reseller's prefix then says anything.
    elif slash and (provider := _named(prefix)) and not (may_be_local and _is_maker(provider, name)):
        yield provider, rest
    if not may_be_local:
        yield from ((provider, name) for provider in price_lists() if _is_maker(provider, name))


def _at_host(host: str) -> "Provider | None":
    url = f"https://{host}/serving-endpoints"  # Databricks is known by this path, and the others by their hosts
    return next((provider for provider in price_lists() if re.match(provider.api_pattern, url)), None)


def _named(seller: str) -> "Provider | None":
    wanted = _SELLER_IDS.get(seller, seller)
    return next((provider for provider in price_lists() if provider.id == wanted), None)


def _is_maker(provider: "Provider", name: str) -> bool:
    return provider.model_match is not None and provider.model_match.is_match(name)


def price_lists() -> list["Provider"]:
    """Those of all sellers. The first call loads them."""
    from genai_prices.data_snapshot import get_snapshot  # takes up to a second, so only when a price is needed

    return get_snapshot().providers
