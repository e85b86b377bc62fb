"""What senders and the collector tell each other about records that went astray."""

from typing import Annotated

import msgspec
from fastapi import HTTPException, Request, Response

from cacheblame.model.prompt import Count, Label
from cacheblame.model.snapshot import DEFAULT_PROJECT
from cacheblame.parsing.jsontext import parse_as
from cacheblame_collector.monitoring import status
from cacheblame_collector.monitoring.outcomes import MAX_REASONS, count_outcomes
from cacheblame_collector.queries.traffic import pending
from cacheblame_collector.routes.dependencies import AnyGrant, Body, IngestGrant, TheStore
from cacheblame_collector.routes.parameters import Project
from cacheblame_collector.routes.responses import answer, api_router, json_of, returns

router = api_router("status")


class Drops(msgspec.Struct, kw_only=True):
    project: Label = DEFAULT_PROJECT
    counts: Annotated[dict[Label, Count], msgspec.Meta(max_length=MAX_REASONS)]


@router.get("/status", responses=returns(status.Status))
def show_status(grant: AnyGrant, store: TheStore, request: Request, project: Project = None) -> Response:
    """What the collector has seen, and what was dropped, rejected or set aside. Any key may read it."""
    project = grant.narrow(project)
    waiting = pending(store, project)
    with store.read() as connection:
        traffic = status.traffic(connection, project)
        return answer(
            status.Status(
                version=request.app.version,
                role=grant.role,
                project=grant.project,
                keyless=request.state.keyless,
                content=store.content,
                requests=sum(each.requests for each in traffic),
                last_seen=traffic[0].last_seen if traffic else None,
                pending=waiting,
                projects=traffic,
                dropped=status.with_outcome(connection, "dropped", project, grant),
                rejected=status.with_outcome(connection, "rejected", project, grant),
                set_aside=status.unjudgeable(connection, project),
                passed_over=status.with_outcome(connection, "passed_over", project, grant),
                refused_posts=request.app.state.refusals.ingest_for_key,
            )
        )


@router.post("/drops", openapi_extra={"requestBody": {"required": True, **json_of(Drops, "Counts by reason")}})
def report_drops(grant: IngestGrant, store: TheStore, body: Body) -> Response:
    """A sender tells how many more records it has given up on."""
    try:
        drops = parse_as(msgspec.json.Decoder(Drops), body)
    except msgspec.DecodeError as error:
        raise HTTPException(400, str(error)) from None
    count_outcomes(store, grant.project or drops.project or DEFAULT_PROJECT, "dropped", drops.counts)
    return answer({})
