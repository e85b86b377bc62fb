"""Briefs: all that is known of one thing to fix."""

from fastapi import Response
from fastapi.responses import PlainTextResponse

from cacheblame_collector.queries import briefs
from cacheblame_collector.routes.dependencies import TheStore
from cacheblame_collector.routes.parameters import ReadProject
from cacheblame_collector.routes.responses import answer, api_router, returns
from cacheblame_detector.fixes.brief import Brief
from cacheblame_detector.fixes.markdown import as_markdown

router = api_router("briefs")


@router.get("/briefs/{id}", responses=returns(Brief))
def show_brief(project: ReadProject, store: TheStore, id: str) -> Response:
    """For an incident or a recommendation: the evidence, diff, call site, fix and code to paste."""
    return answer(briefs.brief(store, project, id))


@router.get("/briefs/{id}/markdown", response_class=PlainTextResponse)
def show_brief_as_markdown(project: ReadProject, store: TheStore, id: str) -> str:
    """The same as Markdown, for a colleague or a coding agent."""
    return as_markdown(briefs.brief(store, project, id))
