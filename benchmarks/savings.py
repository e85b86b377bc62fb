"""Forecasting savings: its time and memory, and what it costs a collector's ingest.

Forecast: 100,000 requests of the agent workload would be 18 GB of JSON, so one conversation is read and then copied
under new fingerprints and times. The second case has a clock in its system prompt and no markers, so that repairs
are replayed too. Each runs in a process of its own. The time is the CPU time of `forecast`, and the memory is the
peak of the whole process, snapshots included.

Ingest: a SQLite store takes and judges batches of the same workload, in turns while no replay runs and while one
always does. A collector rests twenty times as long as each replay took, which gives the average.

The Savings page on a large store is timed by `python -m benchmarks queries`.
"""

import argparse
import gc
import resource
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from msgspec.structs import replace

from cacheblame.model.chunks import pack_chunks
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Node
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.reader import Reader
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.savings.forecast import forecast
from tests.support.agent_workload import agent_exchanges

_SECONDS_APART = 30  # between conversations, which last 500


def agent_snapshots(broken: bool = False) -> Iterator[Snapshot]:
    """Conversation after conversation, without end."""
    reader = Reader("none")
    *_, turns = ([reader.read(each) for each in agent_exchanges(2, at_once=1)][start : start + 50] for start in (0, 50))
    for number in count():
        copies, tags = {0: EMPTY}, {"source": "agent", "conversation": str(number)}
        for turn in turns:
            for node in reversed([each for each in islice(turn.messages.ancestry(), 2) if each.id not in copies]):
                blocks = tuple(
                    replace(block, fingerprint=fingerprint(block.fingerprint, number)) for block in node.blocks
                )
                copies[node.id] = Node(copies[node.parent.id], blocks)
            time_us = turn.time_us + number * _SECONDS_APART * 10**6
            copy = replace(
                turn, id=f"{turn.id}-{number}", time_us=time_us, tags=tags, messages=copies[turn.messages.id]
            )
            yield _with_a_clock_and_no_markers(copy) if broken else copy


def _with_a_clock_and_no_markers(snapshot: Snapshot) -> Snapshot:
    [block], line = snapshot.system.blocks, f"The time is {snapshot.time_us // 10**6}.\n"
    block = replace(
        block, fingerprint=fingerprint(line), size=block.size + len(line), chunks=pack_chunks(line) + block.chunks
    )
    usage = Usage(snapshot.usage.prompt_tokens, 0, 0, snapshot.usage.output_tokens)
    return replace(snapshot, system=Node(EMPTY, (block,)), markers=(), usage=usage)


def time_forecast(requests: int, broken: bool) -> str:
    gc.disable()  # as the commands and the collector's replay process have it
    snapshots, prices = list(islice(agent_snapshots(broken), requests)), Prices()
    prices.rates(snapshots[0])  # loads the price list
    started = time.process_time()
    savings = forecast(snapshots, prices)
    seconds, megabytes = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1_024
    return (
        f"{'a clock and no markers' if broken else 'healthy':23} {requests:,} requests: {seconds:.1f} s "
        f"({1e6 * seconds / requests:.0f} us each), {megabytes:.0f} MB; {savings.avoidable_share:.0%} avoidable"
    )


def time_ingest(stored: int) -> str:
    from cacheblame_collector.db.store import Store
    from cacheblame_collector.detection.worker import judge_all
    from cacheblame_collector.ingest.snapshots import ingest
    from cacheblame_collector.savings.worker import REST_PER_WORK, Forecaster
    from cacheblame_migrations import upgrade

    snapshots = agent_snapshots()

    def seconds_to_take(requests: int) -> float:
        batches = [list(islice(snapshots, 500)) for _ in range(requests // 500)]
        started = time.monotonic()
        for batch in batches:
            ingest(store, batch)
            judge_all(store)
        return time.monotonic() - started

    def keep_replaying() -> None:
        while not stop.is_set():
            forecaster.catch_up()

    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder, "savings.db"))) as store:
        upgrade(store)
        seconds_to_take(stored)
        ratios = []
        for _ in range(3):
            alone, stop, forecaster = seconds_to_take(4_000), threading.Event(), Forecaster(store)
            (replaying := threading.Thread(target=keep_replaying)).start()
            ratios.append(seconds_to_take(4_000) / alone)
            stop.set()
            replaying.join()
    slower = statistics.median(ratios) - 1
    return f"ingest takes {slower:+.0%} while a replay runs, and so {slower / (REST_PER_WORK + 1):+.1%} on average"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=100_000)
    requests = parser.parse_args().requests
    for work in ((time_forecast, requests, False), (time_forecast, requests, True), (time_ingest, 6_000)):
        with ProcessPoolExecutor(1) as pool:
            print(pool.submit(*work).result(), flush=True)
