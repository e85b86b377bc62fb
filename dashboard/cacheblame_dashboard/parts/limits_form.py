"""The form for a project's limits. `limits.py` reads what it submits."""

from typing import Literal

import msgspec
from dash import html
from dash.development.base_component import Component

from cacheblame.model.events import Limits
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.formatting import exact
from cacheblame_dashboard.labels import LIMITS
from cacheblame_dashboard.parts.controls import field, form
from cacheblame_dashboard.parts.elements import box, card, name, text


def limits_card(context: PageContext, project: str, limits: Limits) -> Component:
    locked = not context.grant.allows("admin")
    flag: Literal["", "disabled"] = "disabled" if locked else ""

    def setting(key: str, label: str, unit: str) -> Component:
        value = getattr(limits, key)
        return html.Label([label, field(key, "" if value is None else exact(value), flag=flag), html.Small(unit)])

    overrides = [(tool, exact(size)) for tool, size in limits.tools.items()] + ([] if locked else [("", "")])
    # Fields are named after their tool, so that unsaved text finds its row again when someone else adds one.
    pairs = [
        field(f"{part}-{tool}", value, placeholder=prompt, flag=flag)
        for tool, size in overrides
        for part, value, prompt in (("tool", tool, "Tool name"), ("size", size, "Characters"))
    ]
    buttons = box(
        "controls",
        html.Button("Save limits", className="button primary"),
        html.Button("Discard changes", name="discard", className="button if-edited"),
        text("muted", "Empty a tool's two fields to remove its limit."),
    )
    content = [
        box("settings", *(setting(key, *words) for key, words in LIMITS.items())),
        html.H3("Result limits for single tools") if overrides else None,
        box("overrides", *pairs),
        text("muted", "Only an admin key can change limits.") if locked else buttons,
    ]
    seen = msgspec.json.encode(limits).decode()
    return card("Limits", form("limits", *content, style="stack", project=project, seen=seen), aside=name(project))
