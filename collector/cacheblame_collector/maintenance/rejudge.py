"""Prices stored requests again, and judges again those whose price has changed."""

from msgspec.structs import replace
from sqlalchemy import bindparam, select, tuple_, update

from cacheblame.model.snapshot import Position
from cacheblame_collector.db.projects import project_names
from cacheblame_collector.db.requests import load_requests, price
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import requests
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.verdicts import stored_verdicts
from cacheblame_collector.detection.worker import judge_requests

_STEP = 1_000
_POSITION = (requests.c.time_us, requests.c.tiebreak)
_SET_COST = update(requests).where(
    requests.c.project == bindparam("name"), _POSITION[0] == bindparam("time"), _POSITION[1] == bindparam("order")
)


def reprice(store: Store, project: str | None = None) -> int:
    """With the store's prices, in steps. Returns how many costs changed. A known cost never becomes unknown."""
    changed = 0
    for name in project_names(store):
        positions: list[Position] = [Position(-1, 0)]
        while positions and project in (None, name):
            with store.write() as connection, project_transaction(store, connection, name) as transaction:
                later = select(*_POSITION).where(requests.c.project == name, tuple_(*_POSITION) > positions[-1])
                positions = [Position(*row) for row in connection.execute(later.order_by(*_POSITION).limit(_STEP))]
                changed += _reprice(transaction, positions)
    return changed


def _reprice(transaction: ProjectTransaction, positions: list[Position]) -> int:
    costs, waiting = [], []
    for row, snapshot in load_requests(transaction, positions):
        cost_usd = price(transaction, snapshot)
        if cost_usd is not None and cost_usd != row.cost_usd:
            transaction.totals.request(row, snapshot, -1)
            transaction.totals.request(replace(row, cost_usd=cost_usd), snapshot, 1)
            costs.append({"name": transaction.name, "time": row.time_us, "order": row.tiebreak, "cost_usd": cost_usd})
            waiting.append(row.entry)
    if costs:
        transaction.connection.execute(_SET_COST, costs)
        # Judged here and now: a collector that is running may still have the old prices.
        judged = stored_verdicts(transaction, [entry.position for entry in waiting])
        waiting = [entry for entry in waiting if entry.position in judged]
        while waiting:
            done, _ = judge_requests(transaction, waiting)  # none of them is new, so no other verdict can change
            del waiting[:done]
    return len(costs)
