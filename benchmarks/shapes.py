"""What broken traffic, long histories and time cost a collector, on one hot project. Linux only.

- Broken traffic: each shape is sent healthy and broken, 30 to a POST, which for the largest is the hook's 4 MiB. CPU
  is that of the collector's processes until all is judged. The first POST, which brings the prompt, is left out.
  During the second half another project posts one snapshot at a time, and the mean of its waits is shown. CPU and
  disk are those of the first half.
- Long histories: live conversations of a given length each take five more turns. The collector is restarted first,
  and the first POST, which holds one turn of each conversation, is timed.
- Retention: 40 days of traffic, a request every five minutes, with one day kept. This runs in this process.
"""

import statistics
import tempfile
import threading
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import click
import msgspec

from benchmarks.ingest import (
    bodies_of,
    collector,
    database_option,
    databases,
    disk_bytes,
    packed,
    peak_megabytes,
    post,
    timed,
)
from cacheblame.model.prompt import EMPTY, Block, Marker, Node
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.times import DAY_US, MINUTE_US
from cacheblame.transport.envelope import EnvelopeEncoder
from cacheblame_collector.db.store import Store
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.maintenance.retention import prune
from cacheblame_migrations import upgrade
from tests.support.agent_workload import MODEL, START_SECONDS
from tests.support.broken_traffic import large_system_prompt, long_history, many_tools

SHAPES = {
    "a clock in a 100 KB system prompt": large_system_prompt,
    "500 tools, reordered": many_tools,
    "a sliding window of 200 messages": long_history,
}
SYSTEM = Node(EMPTY, (Block(1, "text", "system[0]", 20_000),))
START_US = int(START_SECONDS * 1e6)


def broken_traffic(name, postgres, title, bodies):
    def neighbour():
        for number in count():
            record = {"id": f"n{number}", "tags": {"project": "other"}, "usage": {"input_tokens": 1}}
            start = time.perf_counter()
            post(service, bodies_of([msgspec.json.encode(record)])[0])
            waits.append(time.perf_counter() - start)
            if finished.wait(0.01):
                return

    with collector(postgres) as service:
        timed(service, bodies[:1])
        before, half = disk_bytes(service.database), len(bodies) // 2 + 1
        requests, _, cpu = timed(service, bodies[1:half])
        disk, wire = (disk_bytes(service.database) - before) / requests, sum(map(len, bodies[1:half])) / requests
        waits, finished = [], threading.Event()
        (thread := threading.Thread(target=neighbour)).start()
        timed(service, bodies[half:], until_judged=False)
        finished.set()
        thread.join()
    click.echo(
        f"{f'{name}: {title}':<58}{cpu / requests * 1e6:>9,.0f}{disk:>9,.0f}{wire:>9,.0f}"
        f"{statistics.mean(waits) * 1e3:>12.0f}"
    )


def grown(messages, conversation, length):
    for index in range(messages.count, length):
        role = ("user", "assistant")[index % 2]
        messages = Node(messages, (Block(conversation << 24 | index, "text", f"messages[{index}]", 400, role),))
    return messages


def turn(messages, conversation, time_us):
    read = 5_000 + 100 * max(messages.count - 2, 0)
    return Snapshot(
        id=f"msg_{conversation}_{messages.count}",
        time_us=time_us,
        usage=Usage(3, read, 200, 50),
        tags={"conversation": f"chat-{conversation}"},
        api="anthropic",
        model=MODEL,
        tools=EMPTY,
        system=SYSTEM,
        messages=messages,
        markers=(Marker("system", 0), Marker("messages", messages.count - 1)),
    )


def live_conversations(conversations, length):
    """The bodies that bring each history whole, and those of the five turns that follow."""
    encoder, histories, turns = EnvelopeEncoder("prompts"), [], [[] for _ in range(5)]
    for conversation in range(1, conversations + 1):
        messages, envelopes = EMPTY, []
        for step in range(6):
            messages = grown(messages, conversation, length + 2 * step - 1)
            envelopes.append(encoder.pack(turn(messages, conversation, START_US + step * 10**7 + conversation)))
        histories += bodies_of(envelopes[:1])
        for bodies, envelope in zip(turns, envelopes[1:], strict=True):
            bodies.append(envelope)
    return histories, [body for envelopes in turns for body in bodies_of(envelopes)]


def long_histories(name, postgres, title, histories, turns):
    with collector(postgres) as service:
        timed(service, histories)
        service.stop()
        service.start()
        _, first_seconds, _ = timed(service, turns[:1], until_judged=False)
        timed(service, [])
        requests, _, cpu = timed(service, turns[1:])
        click.echo(
            f"{f'{name}: {title}':<58}{cpu / requests * 1e6:>9,.0f}{first_seconds * 1e3:>16,.0f}"
            f"{peak_megabytes(service):>9.0f}"
        )


def retention(name, postgres, days):
    with tempfile.TemporaryDirectory() as folder:
        database, sizes = postgres.create_database() if postgres else Path(folder) / "cacheblame.db", []
        with closing(Store(database)) as store:
            upgrade(store)
            for day in range(days):
                times = range(START_US + day * DAY_US, START_US + (day + 1) * DAY_US, 5 * MINUTE_US)
                ingest(store, [turn(grown(EMPTY, time_us // MINUTE_US, 1), time_us, time_us) for time_us in times])
                judge_all(store)
                while prune(store, times[0]):
                    pass
                if postgres:  # as autovacuum would have in a day
                    with store.writer.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                        connection.exec_driver_sql("VACUUM")
                if day % 10 == 9:
                    sizes.append(f"{disk_bytes(database) / 1e3:,.0f}")
    click.echo(f"{name}: KB after every 10 days, with one day kept: {', '.join(sizes)}")


@click.command()
@click.option("--part", "parts", type=click.Choice(["broken", "histories", "retention"]), multiple=True)
@click.option("--requests", default=630, help="Of each shape of broken traffic.")
@click.option("--history", "sizes", type=(int, int), multiple=True, metavar="CONVERSATIONS MESSAGES")
@database_option
def main(parts, requests, sizes, chosen):
    if "broken" in (parts or "broken"):
        click.echo(f"{'For each request':<58}{'CPU, us':>9}{'disk, B':>9}{'wire, B':>9}{'other, ms':>12}")
        for shape, traffic in SHAPES.items():
            for broken in (False, True):
                bodies = packed(map(Reader("prompts").read, traffic(requests, broken=broken)), size=30)
                for name, postgres in databases(chosen):
                    broken_traffic(name, postgres, shape if broken else "the next row, but healthy", bodies)
    if "histories" in (parts or "histories"):
        click.echo(f"\n{'After a restart':<58}{'CPU, us':>9}{'first POST, ms':>16}{'peak MB':>9}")
        for conversations, length in sizes or [(100, 40), (100, 2_000), (1_000, 2_000), (200, 4_000)]:
            traffic = live_conversations(conversations, length)
            for name, postgres in databases(chosen):
                long_histories(name, postgres, f"{conversations:,} conversations of {length:,} messages", *traffic)
    if "retention" in (parts or "retention"):
        click.echo()
        for name, postgres in databases(chosen):
            retention(name, postgres, 40)


if __name__ == "__main__":
    main()
