"""What a team uses: cost by tag with 10,000 customers, the export, and alerts on an idle collector.

Plain snapshots are spread over 30 days, in conversations of two requests, each with one of 10,000 customers and one of
two plans. One conversation in ten has a miss. Each query is the best of three, through the API in this process, on
SQLite. For alerts, 700 incidents fire and then wait for traffic. Their cost is the CPU time of one round of the
workers that watch incidents, which come round once a second.
"""

import os
import random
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

REQUESTS = int(os.environ.get("REQUESTS", 100_000))
DAY = 86_400


def fill(store, now):
    client, rng, count = client_of(store), random.Random(0), REQUESTS // 2
    started = time.process_time()
    for first in range(0, count, 500):
        records = []
        for number in range(first, min(first + 500, count)):
            tags = {"customer": f"corp{rng.randrange(10_000)}", "plan": "pro" if number % 10 == 1 else "free"}
            start = now - 30 * DAY * (1 - number / count)
            records += talk(f"talk-{number}", 2, edits=(1,) * (number % 10 == 0), start=start, **tags)
        send(client, records)
    print(f"Ingest with two custom tags: {REQUESTS / (time.process_time() - started):,.0f} requests a second of CPU")
    judge_all(store)
    return client


def queries(client, now):
    month = f"since={now - 30 * DAY + 1_234:.0f}&until={now:.0f}"
    paths = ["breakdown?by=tag:customer", "breakdown?by=tag:plan", "breakdown?by=tag:customer&tag=plan:pro", "tags?"]
    for tag in ("customer:corp7", "plan:free"):
        paths += [
            f"{route}?tag={tag}"
            for route in ("summary", "series", "requests", "findings", "incidents", "conversations")
        ]
    for path in paths:
        seconds = []
        for _ in range(3):
            started = time.process_time()
            client.get(f"/api/v1/{path}&{month}").raise_for_status()
            seconds.append(time.process_time() - started)
        print(f"{min(seconds) * 1_000:8,.0f} ms  {path}")
    for format in ("csv", "jsonl"):
        started = time.process_time()
        lines = client.get(f"/api/v1/export/requests?format={format}&since={now - 7 * DAY:.0f}").text.count("\n")
        print(f"Export as {format}: {lines / (time.process_time() - started):,.0f} requests a second")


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
    with tempfile.TemporaryDirectory() as folder:
        with closing(Store(Path(folder, "tags.db"))) as store:
            upgrade(store)
            now = time.time()
            queries(fill(store, now), now)
        with closing(Store(Path(folder, "alerts.db"))) as store:
            upgrade(store)
            idle_alerts(store)


if __name__ == "__main__":
    main()
