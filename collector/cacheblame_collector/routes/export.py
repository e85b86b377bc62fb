"""Streams requests, findings or incidents, for a notebook or a warehouse."""

from itertools import chain, islice
from typing import get_args

from fastapi import Response
from fastapi.responses import StreamingResponse

from cacheblame_collector.queries.export import Format, Subject, export
from cacheblame_collector.routes.dependencies import TheStore
from cacheblame_collector.routes.parameters import Where
from cacheblame_collector.routes.responses import api_router

router = api_router("export")

_MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "jsonl": "application/x-ndjson", "json": "application/json"}


def _add_export(subject: Subject) -> None:
    @router.get(
        f"/export/{subject}",
        name=f"export_{subject}",
        response_class=StreamingResponse,
        responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
    )
    def stream(where: Where, store: TheStore, format: Format = "csv") -> Response:
        """All that match the filter. If the database fails midway, the answer is cut off without its last chunk."""
        chunks = export(store, where, subject, format)
        start = list(islice(chunks, 2))  # while a failure can still be an error status
        headers = {"Content-Disposition": f'attachment; filename="{subject}.{format}"'}
        return StreamingResponse(chain(start, chunks), media_type=_MEDIA_TYPES[format], headers=headers)


for _subject in get_args(Subject):
    _add_export(_subject)
