"""What alerts cost an idle collector.

700 incidents fire and then wait for traffic. Their cost is the CPU time of one round of the workers that watch
incidents, which come round once a second.
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from cacheblame_collector.alerts.delivery import due_deliveries
from cacheblame_collector.alerts.evaluator import AlertEvaluator
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.store import Store
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.incidents.review import IncidentReview
from cacheblame_migrations import upgrade
from tests.support.operating import client_of, send, talk


def idle_alerts(store):
    client = client_of(store)
    send(client, [each for number in range(700) for each in talk(f"t{number}", 2, edits=(1,), source=f"s{number}")])
    judge_all(store)
    evaluator, review = AlertEvaluator(store, Alerting({"webhook": "unused"})), IncidentReview(store)

    def round_at(minutes):
        review.step()
        due_deliveries(store, now_us())
        return evaluator.review(now_us() + minutes * 60 * 10**6)

    raised = sum(map(round_at, (1, 2, 3, 40, 41)))
    started = time.process_time()
    for _ in range(100):
        round_at(42)
    print(f"Idle with {raised} firing incidents: {(time.process_time() - started) / 100:.2%} of a core")


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder, "alerts.db"))) as store:
        upgrade(store)
        idle_alerts(store)


if __name__ == "__main__":
    main()
