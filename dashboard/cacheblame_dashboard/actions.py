"""What an admin can change from the dashboard: an incident's state and a project's limits."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from cacheblame.model.events import Limits
from cacheblame.model.prompt import Label
from cacheblame_collector.access.grant import Grant
from cacheblame_collector.db.store import Store
from cacheblame_collector.queries import budgets, incidents
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_dashboard.labels import LIMITS

_LARGEST = 2**31 - 1
_CONFIRMATIONS = {
    "open": "Incident reopened.",
    "resolved": "Incident resolved. If it happens again, it comes back as regressed.",
    "muted": "Incident muted. It is still counted, but sends no alerts.",
}


class Action(msgspec.Struct):
    """A submitted form."""

    does: Literal["state", "limits"]
    project: Label
    fields: dict[str, Label]
    at: int = 0  # tells one submission from the next
    incident: Label = ""


class FormError(ValueError):
    pass


def perform(store: Store, grant: Grant, action: Action) -> tuple[bool, str]:
    """Whether the action was carried out, and what to tell the viewer."""
    grant.require("admin")
    try:
        project = grant.narrow(action.project)
        if not project or "\0" in project + action.incident:
            raise FormError("The form names no project or incident.")
        if action.does == "limits":
            budgets.set_limits(store, project, read_limits(action.fields))
            return True, "Limits saved. They apply to requests from now on."
        state = msgspec.convert(action.fields.get("state"), incidents.NewState)
        incidents.set_state(store, project, action.incident, state)
        return True, _CONFIRMATIONS[state]
    except (FormError, NotFoundError) as error:
        return False, f"Nothing was changed. {error}"


def read_limits(fields: Mapping[str, str]) -> Limits:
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


def _size(label: str, typed: str) -> int:
    # Only commas that group thousands are dropped: "1,5" is not 15.
    head, *groups = typed.strip().split(",")
    digits = "".join([head, *groups])
    if not (head and digits.isdecimal() and all(len(group) == 3 for group in groups) and int(digits) <= _LARGEST):
        raise FormError(f"{label} must be a whole number from 0 to {_LARGEST:,}.")
    return int(digits)
