"""Lists and sums the custom tags of the requests that the first release stored, which kept them only in bodies."""

from collections.abc import Collection

from sqlalchemy import Connection

from cacheblame.model.snapshot import Position
from cacheblame_collector.db import tables
from cacheblame_collector.db.columns import POSITION
from cacheblame_collector.db.requests import load_requests
from cacheblame_collector.db.rows import FindingRow
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.transaction import project_transaction
from cacheblame_collector.rollups.tags import stored_tags, tag_rows


def list_tags(store: Store, connection: Connection, project: str, positions: Collection[Position]) -> None:
    """Passes over the requests that are listed already."""
    with project_transaction(store, connection, project) as transaction:
        unlisted = set(positions) - stored_tags(transaction.bulk, set(positions)).keys()
        tagged = [request for request in load_requests(transaction, unlisted) if tag_rows(request.snapshot)]
        for row, snapshot in tagged:
            transaction.totals.request_tags(row, snapshot)
    # A finding counts under the tags that are stored, so these come in a second step.
    with project_transaction(store, connection, project) as transaction:
        for finding in transaction.bulk.rows(
            tables.findings, FindingRow, POSITION, [row.position for row, _ in tagged]
        ):
            transaction.totals.finding_tags(finding)
