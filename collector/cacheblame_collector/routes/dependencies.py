"""What routes are given: the store, the caller's grant once its role is checked, and the body."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, Request
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase
from starlette.concurrency import run_in_threadpool

from cacheblame.transport.envelope import Receipt
from cacheblame_collector.access.grant import Grant, Role
from cacheblame_collector.db.outages import OUTAGES, outage_reason
from cacheblame_collector.db.store import Store
from cacheblame_collector.monitoring.outcomes import count_outcomes

log = logging.getLogger(__name__)


class _Needs(SecurityBase):
    """As a security scheme, it also puts the key in the OpenAPI spec."""

    model = HTTPBearer()
    scheme_name = "key"

    def __init__(self, role: Role | None) -> None:
        self.role = role

    async def __call__(self, request: Request) -> Grant:
        grant: Grant = request.state.grant
        if self.role:
            grant.require(self.role)
        return grant


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


@asynccontextmanager
async def admitted(request: Request, *, shares_commit: bool = False) -> AsyncIterator[bytes]:
    """The body. A route that leaves a `receipt` in the request's state has what it did not store counted."""
    async with request.app.state.intake.admit(request, shares_commit=shares_commit) as body:
        try:
            yield body
        finally:
            request.app.state.wake_judge()
            receipt, passed_over = getattr(request.state, "receipt", None), getattr(request.state, "passed_over", {})
            if receipt and (receipt.rejected or passed_over):
                await run_in_threadpool(_count_outcomes, request, receipt, passed_over)


async def _body(request: Request) -> AsyncIterator[bytes]:
    async with admitted(request) as body:
        yield body


def _count_outcomes(request: Request, receipt: Receipt, passed_over: Mapping[str, int]) -> None:
    reasons = Counter(f"{each.field}: {each.reason}".removeprefix(": ") for each in receipt.rejected)
    try:
        store, project = request.app.state.store, request.state.grant.project or ""
        count_outcomes(store, project, "rejected", reasons)
        count_outcomes(store, project, "passed_over", passed_over)
    except OUTAGES as error:  # the good records are committed, and the sender must hear so
        log.warning("Could not count rejected records: %s", outage_reason(error))


TheStore = Annotated[Store, Depends(_store)]
AnyGrant = Annotated[Grant, Depends(_Needs(None))]
IngestGrant = Annotated[Grant, Depends(_Needs("ingest"))]
ReadGrant = Annotated[Grant, Depends(_Needs("read"))]
AdminGrant = Annotated[Grant, Depends(_Needs("admin"))]
Body = Annotated[bytes, Depends(_body, scope="function")]  # decompressed; name it after the grant
