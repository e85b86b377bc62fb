"""What the input bill could be, and the changes that get it there."""

from fastapi import Response

from cacheblame_collector.queries import savings
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.routes.dependencies import TheStore
from cacheblame_collector.routes.parameters import ReadProject
from cacheblame_collector.routes.responses import answer, api_router, returns

router = api_router("savings")


@router.get("/savings", responses=returns(savings.LiveSavings))
def show_savings(
    project: ReadProject,
    store: TheStore,
    environment: str | None = None,
    source: str | None = None,
    model: str | None = None,
) -> Response:
    """The forecast for each project's last 30 days of traffic, or its last 7 if it is busy."""
    return answer(savings.savings(store, Filter(project=project, environment=environment, source=source, model=model)))
