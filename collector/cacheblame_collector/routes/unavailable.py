"""The answer to any request while the database is down, busy or out of disk."""

import logging
import threading

from cachetools import TTLCache, cached
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from cacheblame_collector.db.outages import outage_reason

_log = logging.getLogger(__name__)


async def unavailable(_: Request, error: Exception) -> Response:
    _warn_now_and_then(outage_reason(error))
    detail = "The database is down, busy or out of disk; the collector's log says which. Try again."
    return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})


@cached(TTLCache[object, None](maxsize=32, ttl=60), lock=threading.Lock())
def _warn_now_and_then(reason: str) -> None:
    _log.warning("Answering 503: %s", reason)
