"""Liveness and metrics, where monitoring tools look for them."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from cacheblame_collector.monitoring.metrics import Scrape
from cacheblame_collector.routes.dependencies import ReadGrant, TheStore

router = APIRouter(tags=["monitoring"])


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health() -> dict[str, str]:
    """Answers while the process lives, with or without a key or a database."""
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(grant: ReadGrant, store: TheStore, request: Request) -> Response:
    """The key's projects, in Prometheus's text format."""
    scrape = Scrape(store, grant.project, request.app.state.refusals, request.app.state.intake.waits)
    return Response(generate_latest(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)
