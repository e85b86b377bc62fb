"""What blame costs: the whole command on generated repositories, and recording a call's origin.

Each repository has modules of 200 lines that are full of f-strings, a history of 20 commits, and one planted clock.
The command runs in a new process five times; the time is the median, and the CPU time includes git's.
"""

import asyncio
import json
import random
import resource
import statistics
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

from cacheblame.capture.origin import current_origin
from cacheblame.integrations.handoffs import follow_handoffs
from tests.support.captures import save
from tests.support.planted import CALL_SITE, plant, prompt_with, rows_of
from tests.support.repositories import Repository
from tests.support.service import CACHEBLAME

WORDS = "the current time is order customer price answer stock refund policy date user request of a for with".split()  # noqa: SIM905
dice = random.Random(0)


def module():
    def words(count):
        return " ".join(dice.choices(WORDS, k=count))

    return "".join(
        f'def step_{dice.getrandbits(32):x}(order):\n    """{words(9)}."""\n'
        f'    note = f"{words(4)} {{order.id}} {words(3)}"\n    return send(note, model="{words(1)}")\n\n'
        for _ in range(40)
    )


def command(lines, folder):
    repository = Repository(folder / "repository")
    for commit in range(17):
        repository.commit({f"app/{commit}/m{n}.py": module() for n in range(lines // 200 // 17 + 1)})
    path, line, _ = plant(repository, {"shop/prompts.py": '«LINE = f"The current time is {now()}."\n'})
    changes = [{"system": prompt_with(f"The current time is 10:0{turn}.")} for turn in range(4)]
    arguments = [CACHEBLAME, "blame", save(folder / "calls.jsonl", rows_of(changes, call_site=CALL_SITE)), "--json"]
    walls, before = [], resource.getrusage(resource.RUSAGE_CHILDREN)
    for _ in range(5):
        start = time.perf_counter()
        printed = subprocess.run(arguments, cwd=repository.root, capture_output=True, check=True).stdout
        walls.append(time.perf_counter() - start)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    first = json.loads(printed)["incidents"][0]["suspects"][0]
    assert (first["path"], first["line"]) == (path, line)
    cpu = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / 5
    print(f"blame, {lines:>9,} lines{statistics.median(walls):>8.2f} s{cpu:>8.2f} s of CPU")


def at_depth(depth):
    if depth:
        return at_depth(depth - 1)
    return min(timeit.repeat(current_origin, number=2_000, repeat=5, timer=time.process_time)) / 2_000


async def task_cost():
    async def nothing():
        pass

    start = time.process_time()
    for _ in range(20_000):
        await asyncio.create_task(nothing())
    return (time.process_time() - start) / 20_000


def main():
    for lines in (1_000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            command(lines, Path(folder))
    print(f"a call's origin, 40 frames deep{at_depth(35) * 1e6:>8.1f} µs")
    plain = min(asyncio.run(task_cost()) for _ in range(3))
    follow_handoffs()
    followed = min(asyncio.run(task_cost()) for _ in range(3))
    print(f"an empty asyncio task{plain * 1e6:>8.1f} µs, and with the hook{followed * 1e6:>8.1f} µs")


if __name__ == "__main__":
    main()
