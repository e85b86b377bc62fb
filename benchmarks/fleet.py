"""Many small senders on one hot project, over real sockets, until everything is judged. Linux only.

- 64 senders each post one snapshot of the agent workload at a time, as fast as they are answered. Their rate is set
  against that of the same snapshots in batches of 500.
- 1,000 senders each post one snapshot a second. A POST is timed from when it was due.

Each POST has a new connection, as the hook's do. The senders run in this process,
and share the machine's cores with the collector and the database.
"""

import asyncio
import statistics
import time
from collections import defaultdict

import click
import uvloop

from benchmarks.ingest import agent_snapshots, collector, cpu_seconds, database_option, databases, packed, timed
from cacheblame.transport.envelope import EnvelopeEncoder
from tests.support.service import wait_for


class Sender:
    """An HTTP client that does as little as it can, since it takes its time from the collector."""

    def __init__(self, port, bodies):
        head = (
            "POST /api/v1/snapshots HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: zstd\r\nContent-Length: {}\r\n\r\n"
        )
        self.port, self.posts = port, [head.format(len(body)).encode() + body for body in bodies]
        self.waits, self.refused = [], 0

    async def run(self, start=None):
        """With a `start`, it posts once a second from then on."""
        for number, post in enumerate(self.posts):
            due = time.perf_counter() if start is None else start + number
            await asyncio.sleep(max(due - time.perf_counter(), 0))
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            writer.write(post)
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            self.waits.append(time.perf_counter() - due)
            self.refused += not answer.startswith(b'{"accepted":1')
            writer.close()


def bodies_by_sender(snapshots):
    """Each conversation has a sender. Its first request is sent beforehand, as it is in a fleet that is running."""
    conversations = defaultdict(list)
    for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.time_us):
        conversations[snapshot.tags["conversation"]].append(snapshot)
    encoder = EnvelopeEncoder("prompts")
    firsts = packed([calls[0] for calls in conversations.values()], encoder=encoder)
    return firsts, [packed(calls[1:], size=1, encoder=encoder) for calls in conversations.values()]


def run(postgres, firsts, bodies, *, paced):
    """Requests a second until all are judged, the collector's CPU microseconds for each, and the senders."""

    async def send():
        start = time.perf_counter() + 1
        await asyncio.gather(*(each.run(start + n / len(senders) if paced else None) for n, each in enumerate(senders)))

    with collector(postgres) as service:
        timed(service, firsts)
        senders = [Sender(service.port, each) for each in bodies]
        start, cpu = time.perf_counter(), cpu_seconds(service)
        uvloop.run(send())
        wait_for(lambda: service.get("/api/v1/summary")["pending"] == 0, 600)
        count = sum(map(len, bodies))
        return count / (time.perf_counter() - start), (cpu_seconds(service) - cpu) / count * 1e6, senders


@click.command()
@click.option("--senders", default=1_000, help="That post once a second.")
@click.option("--seconds", default=8, help="For which they do.")
@database_option
def main(senders, seconds, chosen):
    eager = agent_snapshots(64, 50, at_once=64)
    steady = bodies_by_sender(agent_snapshots(senders, seconds + 1, at_once=senders)) if senders else None
    for name, postgres in databases(chosen):
        with collector(postgres) as service:
            count, taken, _ = timed(service, packed(eager))
        rate, cpu, _ = run(postgres, *bodies_by_sender(eager), paced=False)
        click.echo(
            f"{name}: 64 senders, one snapshot to a POST: {rate:,.0f} a second at {cpu:.0f} us of CPU, "
            f"which is 1/{count / taken / rate:.1f} of {count / taken:,.0f} in batches"
        )
        if steady:
            _, cpu, fleet = run(postgres, *steady, paced=True)
            waits = statistics.quantiles([wait * 1e3 for sender in fleet for wait in sender.waits], n=100)
            click.echo(
                f"{name}: {senders:,} senders, one call a second each: {sum(each.refused for each in fleet)} refused, "
                f"median {waits[49]:.0f} ms, 99th percentile {waits[98]:.0f} ms, {cpu:.0f} us of CPU"
            )


if __name__ == "__main__":
    main()
