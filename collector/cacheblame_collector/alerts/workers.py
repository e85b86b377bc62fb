"""The background work of alerting."""

from functools import partial

from cacheblame_collector.alerts.delivery import deliver_next, due_deliveries
from cacheblame_collector.alerts.digest import Digests
from cacheblame_collector.alerts.evaluator import AlertEvaluator
from cacheblame_collector.alerts.messages import Target
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.store import Store
from cacheblame_collector.workers import Worker


def alert_workers(store: Store, alerting: Alerting) -> list[Worker]:
    """Each target has a sender of its own, so that a receiver that hangs delays no other. It sleeps until woken."""
    if not alerting.destinations:
        return []
    evaluator, digests = AlertEvaluator(store, alerting), Digests(store, alerting, now_us())

    def deliver(target: Target, url: str) -> bool:
        return deliver_next(store, alerting, target, url, now_us())

    senders = {
        each: Worker(f"Alert delivery ({each[0]})", partial(deliver, *each), 3_600) for each in alerting.destinations
    }

    def review() -> int:
        evaluator.review(now_us())
        for project, target in due_deliveries(store, now_us()):
            if url := alerting.targets_of(project).get(target):
                senders[target, url].wake()
        return 0

    return [
        Worker("Alerting", review, rest_seconds=1, max_load=0.2),
        Worker("Weekly digest", lambda: digests.send_due(now_us()), rest_seconds=60),
        *senders.values(),
    ]
