"""Prices stored requests again, and judges again those whose price has changed."""

from sqlalchemy import bindparam, select, tuple_, update

from cacheblame_collector.db.projects import project_names
from cacheblame_collector.db.requests import load_requests, price
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import requests
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.detection.history import Place
from cacheblame_collector.detection.verdicts import stored_verdicts
from cacheblame_collector.detection.worker import judge_requests

_STEP = 1_000
_PLACE = (requests.c.time_us, requests.c.tiebreak)
_SET_COST = update(requests).where(
    requests.c.project == bindparam("name"), _PLACE[0] == bindparam("time"), _PLACE[1] == bindparam("order")
)


def reprice(store: Store, project: str | None = None) -> int:
    """With the store's prices, in steps. Returns how many costs changed. A known cost never becomes unknown."""
    changed = 0
    for name in project_names(store):
        places: list[Place] = [(-1, 0)]
        while places and project in (None, name):
            with store.write() as connection, project_transaction(store, connection, name) as change:
                later = select(*_PLACE).where(requests.c.project == name, tuple_(*_PLACE) > places[-1])
                places = [(row[0], row[1]) for row in connection.execute(later.order_by(*_PLACE).limit(_STEP))]
                changed += _reprice(change, places)
    return changed


def _reprice(change: ProjectTransaction, places: list[Place]) -> int:
    costs, waiting = [], []
    for row, snapshot in load_requests(change, places):
        cost_usd = price(change, snapshot)
        if cost_usd is not None and cost_usd != row.cost_usd:
            change.ledger.request(row, snapshot, -1)
            change.ledger.request(row._replace(cost_usd=cost_usd), snapshot, 1)
            costs.append({"name": change.name, "time": row.time_us, "order": row.tiebreak, "cost_usd": cost_usd})
            waiting.append(row[:3])
    if costs:
        change.connection.execute(_SET_COST, costs)
        # Judged here and now: a collector that is running may still have the old prices.
        judged = stored_verdicts(change, [filing[:2] for filing in waiting])
        waiting = [filing for filing in waiting if filing[:2] in judged]
        while waiting:
            done, _ = judge_requests(change, waiting)  # none of them is new, so no other verdict can change
            del waiting[:done]
    return len(costs)
