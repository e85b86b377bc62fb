"""The CPU that judging one request takes, for healthy and for broken traffic, without a database.

Each shape is read into snapshots first. Then each request is judged and indexed in order, as a collector does, and
the process's CPU time is divided by the number of requests. The best of three runs is shown.
"""

import time

from msgspec.structs import replace

from benchmarks.shapes import SHAPES, START_US, grown, turn
from cacheblame.model.prompt import EMPTY
from cacheblame.parsing.reader import Reader
from cacheblame_detector.baseline.history import MemoryHistory
from cacheblame_detector.baseline.index_keys import IndexKeys
from cacheblame_detector.detector import Detector

REQUESTS = 300  # more than the detector's own caches hold


def judged(snapshots):
    """Microseconds for each request, and the share that has a finding."""
    detector, history, findings = Detector(), MemoryHistory(), 0
    for snapshot in snapshots:
        history.keep_texts(snapshot)
    start = time.process_time()
    for snapshot in snapshots:
        keys = IndexKeys(snapshot)
        findings += bool(detector.judge(snapshot, history, keys=keys).finding)
        history.add(snapshot, keys.listed())
    return (time.process_time() - start) / len(snapshots) * 1e6, findings / len(snapshots)


def conversation(length, *, marked):
    messages = grown(EMPTY, 1, length + 1)
    for step in range(REQUESTS):
        messages = grown(messages, 1, messages.count + 2)
        request = turn(messages, 1, START_US + step * 10**7)
        unread = replace(request.usage, input_tokens=request.usage.prompt_tokens, cache_read_tokens=0)
        yield request if marked else replace(request, markers=(), usage=replace(unread, cache_write_tokens=0))


def traffic():
    for name, shape in SHAPES.items():
        yield name, [list(map(Reader("prompts").read, shape(REQUESTS, broken=broken))) for broken in (False, True)]
    for length in (40, 4_000):
        yield f"no markers, from message {length:,}", [list(conversation(length, marked=not off)) for off in (0, 1)]


def main():
    print(f"{'CPU for each request, us':<40}{'healthy':>9}{'broken':>9}{'flagged':>9}")
    for name, pair in traffic():
        (healthy, _), (broken, flagged) = (min(judged(snapshots) for _ in range(3)) for snapshots in pair)
        print(f"{name:<40}{healthy:>9,.0f}{broken:>9,.0f}{flagged:>9.0%}")


if __name__ == "__main__":
    main()
