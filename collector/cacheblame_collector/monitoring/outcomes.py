"""Counts of the records that a sender dropped, and of those rejected or passed over here."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from sqlalchemy import select

from cacheblame_collector.clock import now_us
from cacheblame_collector.db.bulk import Bulk, added, replaced, update_with
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import OTHER, outcomes

Outcome = Literal["dropped", "rejected", "passed_over"]
MAX_REASONS = 32  # for each project and outcome; later ones are counted as OTHER
_MAX_REASON_LENGTH = 200
_COLUMNS = ("outcome", "reason", "records", "last_seen_us")
_ADD = update_with(outcomes, **added("records"), **replaced("last_seen_us"))


def count_outcomes(store: Store, project: str, outcome: Outcome, counts: Mapping[str, int]) -> None:
    with store.write() as connection:
        named = select(outcomes.c.reason).where(outcomes.c.project == project, outcomes.c.outcome == outcome)
        known = set(connection.scalars(named))
        totals: Counter[str] = Counter()
        for reason, count in counts.items():
            reason = storable(reason[:_MAX_REASON_LENGTH])
            if len(known) < MAX_REASONS:
                known.add(reason)
            totals[reason if reason in known else OTHER] += count
        # In one order, so that two writers cannot deadlock.
        rows = [(outcome, reason, count, now_us()) for reason, count in sorted(totals.items()) if count]
        Bulk(connection, storable(project)).insert_values(outcomes, _COLUMNS, rows, _ADD)
