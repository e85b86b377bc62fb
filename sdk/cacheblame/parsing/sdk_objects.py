"""Turns a request as an application builds it, with SDK objects among its dicts, into plain data."""

from collections.abc import Mapping
from copy import copy
from typing import Any


def as_sent(value: Any) -> Any:
    """A copy that is safe to edit, with each SDK object as the dict that its SDK would send."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        members = {name: as_sent(part) for name, part in value.items()}
        if isinstance(value, dict) and getattr(value, "__dict__", None):  # the SDK needs these attributes later
            (value := copy(value)).update(members)
            return value
        return members
    if isinstance(value, list | tuple):
        return [as_sent(part) for part in value]
    if hasattr(value, "model_dump") and not isinstance(value, type):
        private = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=private, warnings=False)
    return value
