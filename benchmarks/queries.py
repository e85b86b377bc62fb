"""Each query of the API and the dashboard, on databases of growing size, while the collector ingests.

The traffic is plain snapshots over 30 days. By default it has 8 sources and 10 releases. With `--crowded` it has 150
sources, 300 releases, 10,000 customers and about 1,000 incidents, and every twentieth request belongs to one
conversation. Each figure is a median, over HTTP. A page is the server's time to draw it, without the browser's. A
command is a whole process, with its start-up.
"""

import argparse
import gc
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from cacheblame.parsing.plain_snapshot import read_plain
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.times import DAY_US, HOUR_US
from cacheblame_collector.db.store import Store
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.snapshots import Batch, ingest
from cacheblame_collector.queries import budgets, incidents, traffic
from cacheblame_collector.queries.filters import Filter
from cacheblame_collector.queries.slots import slot_edges
from cacheblame_collector.savings.worker import Forecaster
from cacheblame_migrations import upgrade
from tests.support.agent_workload import agent_exchanges
from tests.support.dashboard import payload, server_callbacks
from tests.support.postgres import Postgres
from tests.support.service import CACHEBLAME, Service

END_US = 1_798_000_123 * 10**6  # on no boundary of a bucket
MODELS = ("claude-sonnet-4-5", "claude-haiku-4-5", "claude-opus-4-5")


class Variety(NamedTuple):
    sources: int = 8
    releases: int = 10
    customers: int = 0
    long_share: float = 0  # of the requests, which go to the conversation "long"


CROWDED = Variety(sources=150, releases=300, customers=10_000, long_share=0.05)


def plain_snapshots(
    name: str, start_us: int, step_us: float, release_of: Callable[[int], int], variety: Variety
) -> Iterator[dict]:
    """Conversations of ten turns on average. One request in ten misses, one in fifty compacts."""
    draw = Random(name)
    at_once = min(int(120e6 / step_us) + 1, 100)  # so that most turns follow within the cache's lifetime
    running: dict[int, dict] = {}
    for number in count():
        time_us, lane = start_us + round(number * step_us), draw.randrange(at_once)
        if is_long := bool(variety.long_share) and draw.random() < variety.long_share:
            lane = -1
        if lane not in running or draw.random() < 0.1:
            source = 0 if is_long else int(draw.triangular(0, variety.sources, 0))
            tags = {
                "conversation": "long" if is_long else f"{name}-{number}",
                "source": f"agent-{source}" if draw.random() > 0.001 else "rare",
                "environment": "production" if draw.random() < 0.9 else "staging",
                "release": f"v{release_of(time_us)}",
            }
            if variety.customers:
                tags["customer"] = f"corp{draw.randrange(variety.customers)}"
            dimensions = {
                "model": MODELS[source % 3],
                "system_prompt": f"You are agent {source} of {tags['release']}.",
                "tool_schemas": [{"name": f"tool_{source}_{draw.randrange(8)}"}],
                "effort": "high",
            }
            running[lane] = {"tags": tags, "dimensions": dimensions, "cached": 0}
        state, luck = running[lane], draw.random()
        changes = [
            (0.04, {"system_prompt": f"It is {time_us}."}),
            (0.06, {"tool_schemas": [state["dimensions"]["tool_schemas"][0] | {"description": str(luck)}]}),
            (0.08, {"effort": str(luck)}),
        ]
        state["dimensions"] = state["dimensions"] | next((change for odds, change in changes if luck < odds), {})
        read = 0 if luck < 0.1 else state["cached"]
        state["cached"] = (state["cached"] or 10_000) + 500
        usage = {"input_tokens": 5, "cache_read_tokens": read, "cache_write_tokens": state["cached"] - read}
        yield {
            "id": f"msg-{name}-{number}",
            "time": time_us,
            "tags": state["tags"],
            "dimensions": state["dimensions"],
            "usage": usage | {"output_tokens": 200},
            "compaction": 0.08 <= luck < 0.1,
        }


def fill(location: str, size: int, days: float, variety: Variety) -> None:
    """At the end come some conversations of the agent workload, with all their blocks."""
    gc.set_threshold(50_000, 20, 100)  # as in the service
    span_us = round(days * DAY_US)
    start_us = END_US - span_us

    def release_of(time_us: int) -> int:
        return variety.releases * (time_us - start_us) // span_us

    records = islice(plain_snapshots("old", start_us, span_us / size, release_of, variety), size)
    with closing(Store(location)) as store:
        upgrade(store)
        while step := list(islice(records, 5_000)):
            batch = Batch(store)
            for index, record in enumerate(step):
                batch.add_plain(index, read_plain(msgspec.json.encode(record), "prompts", default_time_us=0))
            batch.commit()
            judge_all(store)
        reader = Reader("prompts")
        ingest(store, [reader.read(each) for each in agent_exchanges(2, start_seconds=END_US / 1e6 - 3_600)])
        judge_all(store)
        Forecaster(store).catch_up()


def prepare(options: argparse.Namespace, location: str, size: int) -> None:
    kept = options.keep and options.keep / f"{size}-{options.days:g}{'-crowded' * (options.variety == CROWDED)}.db"
    if kept and kept.exists():
        shutil.copy(kept, location)
        return
    fill(location, size, options.days, options.variety)
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(location, kept)


@contextmanager
def ingesting(service: Service, per_second: int, variety: Variety) -> Iterator[None]:
    stop = threading.Event()

    def send() -> None:
        client = service.client()
        records = plain_snapshots("new", END_US, 1e6 / per_second, lambda _: variety.releases - 1, variety)
        while not stop.is_set():
            due = time.monotonic() + 100 / per_second
            client.post("/api/v1/snapshots", content=msgspec.json.encode(list(islice(records, 100)))).raise_for_status()
            stop.wait(due - time.monotonic())

    sender = threading.Thread(target=send)
    if per_second:
        sender.start()
    try:
        yield
    finally:
        stop.set()
        if per_second:
            sender.join()


def queries(service: Service, store: Store, days: float) -> dict[str, Callable[[], object]]:
    """Through HTTP, but for those that only the dashboard makes."""

    def get(path: str, **parameters: object) -> Callable[[], object]:
        return lambda: service.http.get(f"/api/v1/{path}", params=parameters).raise_for_status()

    (draw,) = (each for each in server_callbacks(service.http) if each["inputs"][0]["id"] == "address")

    def page(path: str, query: str = "") -> Callable[[], object]:
        place = {"url": f"{path}?from={since_us}&to={END_US}&{query}", "zone": "Asia/Kolkata"}
        return lambda: service.http.post("/_dash-update-component", json=payload(draw, place)).raise_for_status()

    def command(*arguments: str) -> Callable[[], object]:
        return partial(subprocess.run, [CACHEBLAME, *arguments, "--url", service.url], check=True, capture_output=True)

    since_us = END_US - round(days * DAY_US * 0.9)
    period = {"since": since_us, "until": END_US}
    where = Filter(since_us=since_us, until_us=END_US)
    edges = slot_edges(since_us, END_US, ZoneInfo("Asia/Kolkata"), 32)
    ranked = [each["id"] for each in service.get("/api/v1/incidents", limit=25)["items"]]
    finding = service.get("/api/v1/findings", cause="system_changed", limit=1)["items"][0]["request_id"]
    turns = [each["id"] for each in service.get("/api/v1/conversations/agent-0-0")["requests"]]
    longest = service.get("/api/v1/conversations", sort="requests", limit=1)["items"][0]["id"]
    return {
        "summary": get("summary"),
        "summary, range": get("summary", **period),
        "summary, range and tags": get("summary", **period, source="agent-1", environment="production"),
        "series, half-hour zone": get("series", **period, zone="Asia/Kolkata"),
        "series, one source": get("series", **period, zone="America/New_York", source="agent-1"),
        "breakdown": get("breakdown", **period, by="source"),
        "breakdown by customer": get("breakdown", **period, by="tag:customer"),
        "summary, one customer": get("summary", **period, tag="customer:corp7"),
        "losses": get("losses", **period),
        "releases": get("releases"),
        "compare": get("compare", before="v3", after="v4"),
        "incidents": get("incidents"),
        "incidents, range and search": get("incidents", **period, search="e", sort="findings"),
        "one incident": get(f"incidents/{ranked[0]}"),
        "its diff": get(f"incidents/{ranked[0]}/diff"),
        "findings": get("findings"),
        "findings, 1,000": get("findings", limit=1_000),
        "findings, by owner": get("findings", owner="app"),
        "findings, old release": get("findings", release="v0"),
        "findings, rare source": get("findings", source="rare", limit=5),
        "findings, none match": get("findings", model="unheard-of"),
        "finding's diff": get(f"findings/{finding}/diff"),
        "budget events": get("budget-events"),
        "budget events, kind and source": get("budget-events", kind="compaction", source="agent-2"),
        "budgets": get("budgets", **period),
        "requests": get("requests"),
        "one request": get(f"requests/{turns[-1]}"),
        "diff of two": get("diff", old=turns[0], new=finding),
        "conversations": get("conversations"),
        "conversations, by loss": get("conversations", **period, sort="lost_usd"),
        "conversations, old release": get("conversations", release="v0"),
        "conversations, search": get("conversations", search="agent-0-1"),
        "one conversation": get("conversations/agent-0-0"),
        "longest conversation": get(f"conversations/{longest}"),
        "brief": get(f"briefs/{ranked[0]}"),
        "digest": get("alerts/digest"),
        "export of 3 hours, CSV": get("export/requests", since=END_US - 3 * HOUR_US, until=END_US),
        "extent": partial(traffic.extent, store, Filter()),
        "tag values": partial(traffic.tag_values, store, None, where.period),
        "open incidents": partial(incidents.count_by_state, store, where),
        "trends": partial(incidents.trends, store, where, ranked, slot_edges(since_us, END_US, most=32)),
        "event series": partial(budgets.event_series, store, where, edges),
        "metrics": lambda: service.http.get("/metrics").raise_for_status(),
        "whole page: overview": page("/"),
        "savings": get("savings"),
        "whole page: savings": page("/savings"),
        "whole page: incidents": page("/incidents"),
        "whole page: one incident": page(f"/incidents/{ranked[0]}"),
        "whole page: conversations": page("/conversations"),
        "whole page: one conversation": page("/conversation", "id=agent-0-0"),
        "whole page: longest conversation": page("/conversation", f"id={longest}"),
        "whole page: tags": page("/tags"),
        "whole page: budgets": page("/budgets"),
        "whole page: releases": page("/releases"),
        "command: incidents": command("incidents"),
        "command: one incident": command("incidents", ranked[0]),
        "command: savings": command("savings"),
        "command: costs": command("costs", "--by", "release"),
        "command: compare": command("compare", "--release", "v3", "v4"),
    }


def median_ms(query: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        query()
        times.append(1_000 * (time.perf_counter() - started))
    return statistics.median(times)


def measure(location: str, folder: Path, options: argparse.Namespace) -> dict[str, float]:
    store = Store(location)
    service = Service(location, folder / "service.log").start()
    try:
        timed = queries(service, store, options.days)
        with ingesting(service, options.rate, options.variety):
            return {name: median_ms(query, options.repeats) for name, query in timed.items()}
    finally:
        service.kill()
        store.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000], help="requests stored")
    parser.add_argument("--days", type=float, default=30, help="the time that they are spread over")
    parser.add_argument("--rate", type=int, default=500, help="requests a second to ingest meanwhile")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--crowded", dest="variety", action="store_const", const=CROWDED, default=Variety())
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--postgresql", action="store_true", help="instead of SQLite")
    kind.add_argument("--keep", type=Path, help="a folder in which filled SQLite files wait for the next run")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres()) if options.postgresql else None
        locations = [postgres.create_database() if postgres else str(folder / f"{size}.db") for size in options.sizes]
        print("Filling the databases...", file=sys.stderr)
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(prepare, options), locations, options.sizes))
        columns = [measure(location, folder, options) for location in locations]
    print(f"{'Median milliseconds':32}{''.join(f'{size:>12,}' for size in options.sizes)}{'Growth':>10}")
    for name in columns[0]:
        times = [column[name] for column in columns]
        print(f"{name:32}{''.join(f'{each:12.1f}' for each in times)}{times[-1] / times[0]:10.2f}")


if __name__ == "__main__":
    main()
