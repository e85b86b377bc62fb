"""Puts the demo's traffic in a store."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.times import rfc3339
from cacheblame_cli.demo.traffic import demo_snapshots
from cacheblame_collector.db.store import Store
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.events import EventBatch, EventRecord
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.savings.worker import Forecaster

_STEPS_BETWEEN_EXTRACTIONS = 19


def populate(store: Store, now_seconds: float, days: int = 7) -> None:
    """Stores the traffic of some days up to now, and returns when all of it is judged and replayed."""
    snapshots = demo_snapshots(now_seconds, days)
    ingest(store, snapshots)
    judge_all(store)
    events = EventBatch(store)
    for index, event in enumerate(_memory_extractions(snapshots)):
        events.add(index, msgspec.json.encode(event))
    events.commit()
    Forecaster(store).catch_up()


def _memory_extractions(snapshots: list[Snapshot]) -> Iterator[EventRecord]:
    """The budget events that the coding assistant reports itself, because no request shows them."""
    steps = Counter[str]()
    for snapshot in snapshots:
        if snapshot.tags["source"] == "code-assistant":
            steps[conversation := snapshot.tags["conversation"]] += 1
            if steps[conversation] % _STEPS_BETWEEN_EXTRACTIONS == 0:
                yield EventRecord(
                    kind="memory_extraction",
                    size=snapshot.usage.prompt_tokens,
                    time=rfc3339(snapshot.time_us),
                    tags=snapshot.tags | {"model": snapshot.model},
                    request_id=snapshot.id,
                )
