"""Ingest over HTTP until judged: rates, disk and wire for each request, and 100,000 conversations. Linux only."""

import random
import re
import tempfile
import time
from collections import deque
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import click
import msgspec
import psutil

from cacheblame.model.prompt import EMPTY, Block, Marker, Node
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.reader import Reader
from cacheblame.transport.envelope import EnvelopeEncoder
from cacheblame.zstd import zstd
from cacheblame_collector.db.store import Store
from tests.support.agent_workload import MODEL, START_SECONDS, agent_exchanges
from tests.support.postgres import Postgres
from tests.support.service import Service, wait_for

BATCH = 500
WARM_UP_REQUESTS = 20_000
LATENESS_SECONDS = 8  # a call is timed at its start and reported at its end


def agent_snapshots(conversations, turns, **options):
    reader = Reader("all")
    snapshots = [reader.read(exchange) for exchange in agent_exchanges(conversations, turns, **options)]
    delays = random.Random(0)
    return sorted(snapshots, key=lambda snapshot: snapshot.time_us / 1e6 + delays.uniform(0, LATENESS_SECONDS))


def plain_records(count, **more_tags):
    """Conversations of 50 turns, 100 at a time, with all twelve dimensions."""
    dimensions = {
        "system_prompt": "You are a support agent. Answer from the order history, and be brief.",
        "tool_schemas": [{"name": "search_orders", "description": "Finds a customer's orders."}],
        "model": MODEL,
        "cache_control": {"ttl": "5m"},
        "global_cache_strategy": "none",
        "betas": [],
        "effort": "high",
        "extra_body": {},
    } | dict.fromkeys(("fast_mode", "auto_mode", "overage", "cached_mc"), False)
    for number in range(count):
        turn = number // 100 % 50
        usage = {"input_tokens": 4, "cache_read_tokens": turn * 900, "cache_write_tokens": 900, "output_tokens": 200}
        tags = {"conversation": f"ticket-{number // 5_000}-{number % 100}", "source": "planner", "release": "a41f"}
        tags |= more_tags
        record = {"id": f"msg_{number:024x}", "time": START_SECONDS + number / 10, "tags": tags, "usage": usage}
        yield msgspec.json.encode(record | {"dimensions": dimensions})


def short_conversations(count):
    """Two requests each. The second comes a thousand conversations later, and must find the first."""
    system = Node(EMPTY, (Block(1, "text", "system[0]", 20_000),))
    waiting = deque()

    def request(number, turn, messages, read, write):
        return Snapshot(
            id=f"msg_{number}_{turn}",
            time_us=int((START_SECONDS + (number + turn * 1_000) / 20) * 1e6),
            usage=Usage(3, read, write, 50),
            tags={"conversation": f"chat-{number}"},
            api="anthropic",
            model=MODEL,
            tools=EMPTY,
            system=system,
            messages=messages,
            markers=(Marker("system", 0), Marker("messages", messages.count - 1)),
        )

    def said(parent, role, number):
        return Node(parent, (Block(10 * number + parent.count + 2, "text", f"messages[{parent.count}]", 800, role),))

    for number in range(count + 1_000):
        if number < count:
            waiting.append(said(EMPTY, "user", number))
            yield request(number, 0, waiting[-1], 5_000, 200)
        if (earlier := number - 1_000) >= 0:
            yield request(earlier, 1, said(said(waiting.popleft(), "assistant", earlier), "user", earlier), 5_200, 400)


def bodies_of(records, size=BATCH):
    records = iter(records)
    batches = iter(lambda: list(islice(records, size)), [])
    return [zstd.compress(b"[" + b",".join(batch) + b"]") for batch in batches]


def packed(snapshots, content="prompts", size=BATCH, encoder=None):
    return bodies_of(map((encoder or EnvelopeEncoder(content)).pack, snapshots), size)


def post(service, body):
    answer = service.http.post("/api/v1/snapshots", content=body, headers={"Content-Encoding": "zstd"})
    receipt = answer.raise_for_status().json()
    assert not receipt["rejected"] and not receipt["missing"], receipt
    return receipt["accepted"]


def timed(service, bodies, *, until_judged=True):
    """Requests, and the seconds and the collector's CPU seconds until all are judged."""
    start, cpu = time.perf_counter(), cpu_seconds(service)
    count = sum(post(service, body) for body in bodies)
    if until_judged:
        wait_for(lambda: service.get("/api/v1/summary")["pending"] == 0, 600)
    return count, time.perf_counter() - start, cpu_seconds(service) - cpu


def processes(service):
    process = psutil.Process(service.process.pid)
    return [process, *process.children()]


def cpu_seconds(service):
    return sum(sum(process.cpu_times()[:4]) for process in processes(service))  # with children that have ended


def peak_megabytes(service):
    states = [Path(f"/proc/{process.pid}/status").read_text() for process in processes(service)]
    return sum(int(re.search(r"VmHWM:\s+(\d+)", state)[1]) for state in states) * 1024 / 1e6


database_option = click.option("--database", "chosen", type=click.Choice(["SQLite", "PostgreSQL"]), multiple=True)


def databases(chosen):
    """The name of each, and the PostgreSQL server or None. Both commit durably."""
    if not chosen or "SQLite" in chosen:
        yield "SQLite", None
    if not chosen or "PostgreSQL" in chosen:
        with Postgres(durable=True) as server:
            yield "PostgreSQL", server


def disk_bytes(database):
    """Tables and indexes as they stand, without a vacuum."""
    with closing(Store(database)) as store, store.read() as connection:
        if store.path:
            return connection.exec_driver_sql(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).scalar()
        return connection.exec_driver_sql(
            "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
        ).scalar()


@contextmanager
def collector(postgres, content="prompts"):
    """One that has been busy with another project, so it has loaded its prices and started its judging process."""
    with tempfile.TemporaryDirectory() as folder:
        database = postgres.create_database() if postgres else Path(folder) / "cacheblame.db"
        service = Service(database, Path(folder) / "log", ["--content", content]).start()
        try:
            timed(service, bodies_of(plain_records(WARM_UP_REQUESTS, project="first")))
            while not service.get("/api/v1/savings")["requests"]:  # after its first replay, that takes a long rest
                time.sleep(0.5)
            yield service
        finally:
            service.kill()


def measure(title, postgres, bodies, content="prompts"):
    with collector(postgres, content) as service:
        before = disk_bytes(service.database)
        count, seconds, cpu = timed(service, bodies)
        disk, wire = (disk_bytes(service.database) - before) / count, sum(map(len, bodies)) / count
        click.echo(
            f"{title:<42}{count:>9,}{count / seconds:>11,.0f}{cpu / count * 1e6:>9.0f}{disk:>9,.0f}{wire:>9,.0f}"
        )


def grow(name, postgres, conversations):
    bodies = packed(short_conversations(conversations))
    click.echo(
        f"\n{name}, {conversations:,} conversations\n{'requests':>10}{'a second':>11}{'CPU, us':>9}{'peak MB':>9}"
    )
    with collector(postgres) as service:
        total, step = 0, -(-len(bodies) // 5)
        for start in range(0, len(bodies), step):
            count, seconds, cpu = timed(service, bodies[start : start + step])
            total += count
            click.echo(f"{total:>10,}{count / seconds:>11,.0f}{cpu / count * 1e6:>9.0f}{peak_megabytes(service):>9.0f}")


@click.command()
@click.option("--requests", default=20_000, help="Of the agent workload. There are five times as many plain ones.")
@click.option("--conversations", default=100_000, help="For the test of growth, on the first database.")
@database_option
def main(requests, conversations, chosen):
    agents = agent_snapshots(requests // 50, 50)
    runs = [
        ("agent workload", packed(agents), "prompts"),
        ("agent workload, all text", packed(agents[: requests // 4], "all"), "all"),
        ("agent workload, 500 turns", packed(agent_snapshots(max(requests // 20_000, 1), 500)), "prompts"),
        ("agent workload, 10 to a POST", packed(agents[: requests // 8], size=10), "prompts"),
        ("agent workload, 1 to a POST", packed(agents[: requests // 80], size=1), "prompts"),
        ("plain snapshots", bodies_of(plain_records(5 * requests)), "prompts"),
    ]
    click.echo(f"{'':<42}{'requests':>9}{'a second':>11}{'CPU, us':>9}{'disk, B':>9}{'wire, B':>9}")
    for name, postgres in databases(chosen):
        for title, bodies, content in runs:
            measure(f"{name}: {title}", postgres, bodies, content)
    for name, postgres in databases(chosen[:1] or ["SQLite"]) if conversations else ():
        grow(name, postgres, conversations)


if __name__ == "__main__":
    main()
