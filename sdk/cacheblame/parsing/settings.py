"""The settings of a snapshot: short values as they are, long or private ones as digests."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from cacheblame.model.content import Content, allows
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import DIMENSIONS, digest, digest_key
from cacheblame.parsing.credentials import is_credential, mask_named
from cacheblame.parsing.masking import mask, mask_personal_data
from cacheblame.parsing.values import Json, in_name_order, indented, label, mapping

MAX_SETTINGS = 64
PROMPT_DIMENSIONS = ("system_prompt", "tool_schemas", "model")  # these have fields of their own in a snapshot
# Top-level fields that label a request for its sender or a gateway, and never reach the model.
CLIENT_METADATA = frozenset({"metadata", "client_metadata", "litellm_metadata", "user", "session_id", "trace"})
_LONGEST_VALUE = 160  # bytes of JSON
_ALWAYS_DIGESTED = ("output_format", "prompt")  # prompt text, however short
_HOLD_NAMES = ("extra_body", "betas", "cache_control")  # of fields, betas and lifetimes
_HOLD_KEYWORDS = frozenset(
    {
        *DIMENSIONS,
        "thinking",
        "tool_choice",
        "task_budget",
        "verbosity",
        "prompt_cache_retention",
        "cache_ttl",
        "cache_mode",
    }
)
_KEYWORDS = re.compile(rb'[\w.:,"{}\[\]-]+')  # JSON whose strings are single ASCII words


class Settings:
    def __init__(self, content: Content) -> None:
        self._content = content
        self.values: Json = {}
        self.texts: dict[int, str] = {}  # for `Snapshot.digest_texts`

    def update(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            stored = self._stored_form(name, value) if value else value
            self.values[name] = without_free_text(name, stored) if self._content == "none" else stored

    def declare(self, dimensions: Mapping[str, Any]) -> None:
        """Overrides settings with what the application declared. Declaring one off leaves an unset one as it is."""
        for name, value in dimensions.items():
            if value or self.values.get(name, True):
                self.update({label(name): value})

    def private(self, value: object, name: str = "") -> str:
        """The digest of a value whose text is kept only at `content="all"`."""
        return self._digest(name, value, "all")

    def _stored_form(self, name: str, value: Any) -> Any:
        if name == "extra_body":
            if 0 < len(mapping(value)) <= MAX_SETTINGS:
                return {_masked_name(label(key)): self.private(value[key], key) for key in sorted(value)}
            return self.private(value)
        if name == "betas" and isinstance(value, list) and all(isinstance(beta, str) for beta in value):
            return [_masked_name(label(beta)) for beta in sorted(set(value))[:MAX_SETTINGS]]
        if isinstance(value, int | float):
            return value
        if name not in _ALWAYS_DIGESTED:
            value = in_name_order(value)
            encoded = msgspec.json.encode(value)
            if len(encoded) <= _LONGEST_VALUE and _holds_no_secret(name, encoded):
                return value
        return self._digest(name, value, "prompts" if name != "prompt" else "all")

    def _digest(self, name: str, value: object, needed: Content) -> str:
        if allows(self._content, needed):
            self.texts[fingerprint(value)] = _shown(name, value)
        return digest(value)


def without_free_text(name: str, value: Any) -> Any:
    """A setting as `content="none"` keeps it: numbers and the providers' own keywords stay, other text is digested."""
    if not value or isinstance(value, int | float) or name in _HOLD_NAMES or digest_key(value) is not None:
        return value
    return value if name in _HOLD_KEYWORDS and _KEYWORDS.fullmatch(msgspec.json.encode(value)) else digest(value)


def without_personal_data(name: str, value: Any) -> Any:
    """A setting from a hook of version 0.1.0, digested if it holds an e-mail address or a card number."""
    if not value or isinstance(value, int | float) or name in _HOLD_NAMES:
        return value
    return value if mask_personal_data(text := indented(value)) == text else digest(value)


def beta_names(*sources: object) -> list[str] | None:
    """The sorted beta names in comma-separated headers and in lists from a body."""
    listed: Iterable[object] = (name for source in sources for name in (source if type(source) is list else [source]))
    names = {name.strip() for names in listed if isinstance(names, str) for name in names.split(",")}
    return sorted(names - {""}) or None


def unless_default(value: Any, *defaults: object) -> Any:
    """None for a value that only states the default."""
    return value if value and value not in defaults else None


@lru_cache(maxsize=1024)
def _holds_no_secret(name: str, encoded: bytes) -> bool:
    value = msgspec.json.decode(encoded)
    return _shown(name, value) == indented(value)


@lru_cache(maxsize=1024)
def _masked_name(name: str) -> str:
    return label(mask(name))


def _shown(name: str, value: object) -> str:
    return mask(indented(mask_named(value, is_credential(name))))
