"""Chooses the code to paste for the SDK or framework that made a call. The code itself is in snippets.toml."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from string import Template
from typing import Literal, NamedTuple

import msgspec

from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.models import HOUR, cache_rules
from cacheblame_detector.formatting import spell_ttl

_PLACES = ("tools", "system", "document", "previous", "newest")
_CONDITION = re.compile(r"<(!?)(\w+)>")
# A framework calls an SDK, and may call another framework, so the first of these on the stack decides.
_FRAMEWORKS = {
    "strands": "strands",
    "pydantic_ai": "pydantic-ai",
    "langchain_core": "langchain",
    "ai-sdk": "ai-sdk",
    # The application does not make the SDK's call itself, and there is no tested code for these.
    **dict.fromkeys(("agents", "crewai", "llama_index", "haystack", "dspy", "smolagents", "autogen_core"), ""),
    "litellm": "litellm",
}
_TITLES = {
    "anthropic": "the anthropic SDK",
    "anthropic-js": "Anthropic's TypeScript SDK",
    "bedrock-converse": "boto3",
    "openai-chat": "the openai SDK",
    "openai-responses": "the openai SDK",
    "openai-chat-js": "OpenAI's TypeScript SDK",
    "openai-responses-js": "OpenAI's TypeScript SDK",
    "ai-sdk": "the Vercel AI SDK",
    "langchain": "LangChain",
    "litellm": "LiteLLM",
    "pydantic-ai": "Pydantic AI",
    "strands": "Strands",
}


class Snippet(msgspec.Struct, frozen=True):
    library: str  # as it reads in a sentence
    language: Literal["python", "javascript"]
    code: str


class Edit(NamedTuple):
    """What to change in the application."""

    name: Literal["call", "stable_system", "sort_tools", "fork"]
    markers: Mapping[str, int] = {}  # for a call: the lifetime in seconds, by place
    cache_key: bool = False
    longer_retention: bool = False  # for a model that takes no markers


def snippet_for(edit: Edit, request: Snapshot, libraries: Sequence[str]) -> Snippet | None:
    """`request` is a typical one, and `libraries` made it. None where no code has been tested."""
    stack, family = _stack(request, libraries), cache_rules(request.model, request.api).family
    if stack not in _TITLES or (edit.cache_key and family != "gpt"):
        return None
    has_two_lifetimes = "newest" in edit.markers and len(set(edit.markers.values())) > 1
    if (stack, request.api) == ("langchain", "bedrock-converse") and has_two_lifetimes:
        return None  # it gives the tools the newest message's lifetime, and Bedrock refuses a longer one after that
    language: Literal["python", "javascript"] = "javascript" if stack.endswith(("-js", "ai-sdk")) else "python"
    # With only `langchain_core` on the stack, the application calls the model itself and not through an agent.
    stacks = ["langchain-agent", stack] if stack == "langchain" and "langchain" in libraries else [stack]
    names = [f"{each} {dialect}".strip() for each in stacks for dialect in (request.api, family, "")]
    templates = _templates()[edit.name]
    template = next((templates[name] for name in (*names, language) if name in templates), None)
    flags = _flags(edit, request, libraries)
    needed = [*edit.markers.keys() - ({"newest", "previous"} if family == "gpt" else set())]
    if template is None or any(f"<{place}>" not in template for place in needed):
        return None
    lines = (_CONDITION.sub("", line) for line in template.split("\n") if _holds(line, flags))
    code = Template("\n".join(lines)).substitute(_values(edit, request))
    return Snippet("boto3" if "boto3" in flags else _TITLES[stack], language, code.strip())


@cache
def _templates() -> dict[str, dict[str, str]]:
    return tomllib.loads(files(__package__).joinpath("snippets.toml").read_text(encoding="utf-8"))


def _stack(request: Snapshot, libraries: Sequence[str]) -> str:
    stack = next((stack for package, stack in _FRAMEWORKS.items() if package in libraries), request.api)
    return f"{stack}-js" if "javascript" in libraries and stack != "ai-sdk" else stack


def _holds(line: str, flags: set[str]) -> bool:
    return all((flag in flags) != bool(negated) for negated, flag in _CONDITION.findall(line))


def _flags(edit: Edit, request: Snapshot, libraries: Sequence[str]) -> set[str]:
    markers, is_boto3 = edit.markers, "botocore" in libraries and not set(libraries) & {"anthropic", *_FRAMEWORKS}
    # Bedrock refuses `cache_control` at the top of a request, so there the newest block has to be marked.
    is_bedrock = is_boto3 or "anthropic." in request.model
    flags = {
        "any": bool(markers),
        "moving": "newest" in markers or "previous" in markers,
        "explicit": "previous" in markers or ("newest" in markers and is_bedrock),
        "whole": "newest" in markers and markers.get("system") == markers["newest"] and "document" not in markers,
        "boto3": is_boto3,
        "options": bool(_openai_options(edit, request)),
        "retention": edit.longer_retention,
        "key": edit.cache_key,
    }
    return {*markers, *(flag for flag, is_set in flags.items() if is_set)}


def _values(edit: Edit, request: Snapshot) -> dict[str, str]:
    values = {
        "options": json.dumps(_openai_options(edit, request)),
        "key": re.sub(r"[^\w.-]", "-", request.tags.get("source") or request.project, flags=re.ASCII)[-60:],
        "provider": {"bedrock-converse": "bedrock", "openai-chat": "openrouter"}.get(request.api, "anthropic"),
    }
    for place in _PLACES:
        values[place] = ttl = spell_ttl(edit.markers.get(place, 0))
        values[f"{place}_ttl"] = f', "ttl": "{ttl}"' if ttl == "1h" else ""
    return values


def _openai_options(edit: Edit, request: Snapshot) -> dict[str, str]:
    """GPT-5.6 and later mark the newest message unasked, and take one lifetime for the whole request."""
    if edit.cache_key or not cache_rules(request.model, request.api).marker_lifetimes:
        return {}
    longest = max(edit.markers.values(), default=0)
    return ({} if "newest" in edit.markers else {"mode": "explicit"}) | ({"ttl": "12h"} if longest > HOUR else {})
