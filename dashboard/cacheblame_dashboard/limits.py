"""Reads the limits form, and merges it with what other admins have saved meanwhile."""

from collections.abc import Mapping
from typing import Any

import msgspec

from cacheblame.model.events import Limits
from cacheblame_dashboard.labels import LIMITS

_LARGEST = 2**31 - 1


class FormError(ValueError):
    """The message is shown to the viewer."""


class ConflictError(FormError):
    pass


def parse_limits(fields: Mapping[str, str]) -> Limits:
    """An empty limit is its default, and an empty pair of fields is no override."""
    given = {name: _size(label, fields[name]) for name, (label, _) in LIMITS.items() if fields.get(name, "").strip()}
    tools: dict[str, int] = {}
    for row in (name.removeprefix("tool-") for name in fields if name.startswith("tool-")):
        tool, size = fields[f"tool-{row}"].strip(), fields.get(f"size-{row}", "").strip()
        if size and not tool:
            raise FormError(f"The limit of {size} names no tool.")
        if size and tool in tools:
            raise FormError(f"{tool} has two limits.")
        if tool:
            tools[tool] = _size(f"The limit of {tool}", size)
    return msgspec.convert({**given, "tools": tools}, Limits)


def merge_limits(seen: Limits, edited: Limits, stored: Limits) -> Limits:
    """Applies to `stored` only what the viewer changed in `seen`, which is what the form showed."""
    versions = seen, edited, stored
    merged = {
        name: _merge(label, *(getattr(limits, name) for limits in versions)) for name, (label, _) in LIMITS.items()
    }
    tools = {
        tool: _merge(f"the limit of {tool}", *(limits.tools.get(tool) for limits in versions))
        for tool in stored.tools | edited.tools
    }
    return Limits(**merged, tools={tool: size for tool, size in tools.items() if size is not None})


def _merge(label: str, seen: Any, edited: Any, stored: Any) -> Any:
    if edited == seen:
        return stored
    if stored not in (seen, edited):
        change = f"removed {label}" if stored is None else f"set {label} to {stored:,}"
        raise ConflictError(f"While you were editing, someone else {change}. Save again to use your value.")
    return edited


def _size(label: str, typed: str) -> int:
    # Only commas that group thousands are dropped: "1,5" is not 15.
    head, *groups = typed.strip().split(",")
    digits = "".join([head, *groups])
    if not (head and digits.isdecimal() and all(len(group) == 3 for group in groups) and int(digits) <= _LARGEST):
        raise FormError(f"{label} must be a whole number from 0 to {_LARGEST:,}.")
    return int(digits)
