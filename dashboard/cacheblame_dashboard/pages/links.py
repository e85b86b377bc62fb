"""The Links page: a project's URL templates for its repository and its traces."""

from dash import html

from cacheblame_collector.queries import origins
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages.view import View
from cacheblame_dashboard.parts.controls import field, form, project_menu
from cacheblame_dashboard.parts.elements import box, card, name, notice, text

_TEMPLATES = {
    "source_url": ("A line of code", "https://github.com/OWNER/NAME/blob/{release}/{path}#L{line}"),
    "release_url": ("A release", "https://github.com/OWNER/NAME/commit/{release}"),
    "trace_url": ("A trace", "https://jaeger.example.com/trace/{trace_id}"),
}


def draw(context: PageContext) -> View:
    project = context.project or (context.projects[0] if len(context.projects) == 1 else None)
    if not project:
        return View("Links", [notice("Choose a project", "Each has its own links.")], [project_menu(context)])
    links, locked = origins.links(context.store, project), not context.grant.allows("admin")
    fields = [
        html.Label(
            [
                label,
                field(key, getattr(links, key), "url", flag="disabled" if locked else ""),
                html.Small(example),
            ]
        )
        for key, (label, example) in _TEMPLATES.items()
    ]
    save = html.Button("Save links", className="button primary")
    content = [
        html.P("With these, a request links to its trace, and its release and frames to the repository."),
        box("settings templates", *fields),
        text("muted", "Only an admin key can change links.") if locked else box("controls", save),
    ]
    body = card("URL templates", form("links", *content, style="stack", project=project), aside=name(project))
    return View("Links", [body], [project_menu(context)])
