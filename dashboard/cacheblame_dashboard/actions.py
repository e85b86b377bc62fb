"""What can be changed from the dashboard: an incident's state, and a project's limits and links."""

from functools import partial
from typing import Annotated, Literal, NamedTuple

import msgspec
from dash import html

from cacheblame.model.events import Limits
from cacheblame.model.prompt import Label
from cacheblame_collector.access.grant import Grant
from cacheblame_collector.db.links import MAX_TEMPLATE_LENGTH, Links, set_links
from cacheblame_collector.db.projects import update_limits
from cacheblame_collector.db.store import Store
from cacheblame_collector.incidents.states import Decision, NewState, set_state
from cacheblame_collector.queries import incidents
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.queries.filters import Filter
from cacheblame_dashboard.formatting import shortened
from cacheblame_dashboard.limits import ConflictError, FormError, merge_limits, parse_limits
from cacheblame_dashboard.parts.controls import form
from cacheblame_dashboard.parts.elements import Child

_CONFIRMATIONS = {
    "open": "Reopened “{}”.",
    "resolved": "Resolved “{}”. If it happens again, it comes back as regressed.",
    "muted": "Muted “{}”. It is still counted, but sends no alerts.",
}


class Action(msgspec.Struct):
    """A submitted form."""

    does: Literal["state", "limits", "links"]
    project: Label
    fields: dict[str, Annotated[str, msgspec.Meta(max_length=MAX_TEMPLATE_LENGTH)]]
    at: int = 0  # tells one submission from the next
    incident: Label = ""
    seen: str = ""  # JSON of the limits that the form showed before it was edited


class ActionResult(NamedTuple):
    outcome: Literal["done", "refused", "conflict"]
    message: str
    undo: Child = None


def perform(store: Store, grant: Grant, action: Action) -> ActionResult:
    grant.require("triage" if action.does == "state" else "admin")
    try:
        project = grant.narrow(action.project)
        if not project or "\0" in project + action.incident:
            raise FormError("The form names no project or incident.")
        return {"state": _change_state, "limits": _save_limits, "links": _save_links}[action.does](
            store, project, action
        )
    except (FormError, NotFoundError) as error:
        return ActionResult(
            "conflict" if isinstance(error, ConflictError) else "refused", f"Nothing was changed. {error}"
        )


def _save_limits(store: Store, project: str, action: Action) -> ActionResult:
    seen = msgspec.json.decode(action.seen or "{}", type=Limits)
    update_limits(store, project, partial(merge_limits, seen, parse_limits(action.fields)))
    return ActionResult("done", "Limits saved. They apply to requests from now on.")


def _save_links(store: Store, project: str, action: Action) -> ActionResult:
    try:
        set_links(store, project, msgspec.convert({name: url.strip() for name, url in action.fields.items()}, Links))
    except msgspec.ValidationError as error:
        raise FormError(f"{error}.") from None
    return ActionResult("done", "Links saved.")


def _change_state(store: Store, project: str, action: Action) -> ActionResult:
    title = shortened(incidents.incident(store, Filter(project=project), action.incident).title, 120)
    if undo := action.fields.get("undo"):
        decision = msgspec.json.decode(undo, type=Decision)
        set_state(store, project, action.incident, decision)
        return ActionResult("done", f"“{title}” is {decision.state} again.")
    state = msgspec.convert(action.fields.get("state"), NewState)
    if not (replaced := set_state(store, project, action.incident, state)):
        return ActionResult("done", f"“{title}” was already {state}.")
    button = html.Button("Undo", name="undo", value=msgspec.json.encode(replaced).decode(), className="button")
    undo_form = form("state", button, project=project, incident=action.incident)
    return ActionResult("done", _CONFIRMATIONS[state].format(title), undo_form)
