"""Credentials in JSON, which are known by the names of their fields. Those in text are for masking.py."""

import re
from typing import Any

from cacheblame.parsing.masking import CREDENTIAL_NAMES, mask_of

_CREDENTIAL_NAME = re.compile(
    rf"(?:{'|'.join(CREDENTIAL_NAMES)}|secrets|headers|auth)(?:[-_]?(?:string|value))?$", re.IGNORECASE
)
_SCHEMA_WORDS = frozenset({"type", "description", "title", "format", "pattern", "required", "$ref"})
_URL = re.compile(r"(\w{2,8}://)(?:[^/\s]*@)?([^?#\s]*+)\S*+")
# The provider shows these to the model as they were sent, key order included.
_SCHEMAS = frozenset(
    {"input_schema", "inputSchema", "input_examples", "output_schema", "parameters", "parametersJsonSchema", "schema"}
)


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name[-32:]))


def mask_named(value: Any, secret: bool = False) -> Any:
    """A JSON value with the strings masked that stand under a credential's name. A schema's own words stay."""
    if isinstance(value, dict):
        return {
            name: mask_named(member, is_credential(name) or (secret and name not in _SCHEMA_WORDS))
            for name, member in value.items()
        }
    if isinstance(value, list):
        return [mask_named(member, secret) for member in value]
    return mask_of(value) if secret and isinstance(value, str) else value


def without_credentials(value: Any) -> Any:
    """A server's or tool's configuration in name order, without its credentials, which never enter a prompt."""
    if isinstance(value, dict):
        return {
            name: value[name] if name in _SCHEMAS else without_credentials(value[name])
            for name in sorted(value)
            if not ((is_credential(name) or name == "env") and _is_literal(value[name]))
        }
    if isinstance(value, list):
        return [without_credentials(member) for member in value]
    if isinstance(value, str) and (url := _URL.fullmatch(value)):
        return url[1] + url[2]
    return value


def _is_literal(value: object) -> bool:
    """Whether a value is made of strings alone, unlike the schema of a parameter that has a credential's name."""
    if isinstance(value, list):
        return all(map(_is_literal, value))
    if isinstance(value, dict):
        return "type" not in value and all(isinstance(member, str) for member in value.values())
    return isinstance(value, str)
