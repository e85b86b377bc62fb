"""What `cacheblame run` adds to a Python program: before it starts, to each call, and after it ends.

The program makes agent calls back to back with Anthropic's SDK, of 200 KB and of 2 MB, and times them itself. Provider
and collector are other processes. Without a collector, `run` prints its report at the end. Each figure is the least
of three runs, less that of the program alone. CPU is that of all the processes that the command starts.
"""

import json
import os
import resource
import subprocess
import sys
import time

from benchmarks.hook import agent_calls
from tests.support.sdks import anthropic_client
from tests.support.servers import unserved_socket
from tests.support.service import CACHEBLAME, collector_process
from tests.support.stub import provider_process

PROGRAM = "import time; started = time.time(); from benchmarks.run import program; program(started, {}, {})"


def program(started, turn, calls):
    client, call = anthropic_client(os.environ["ANTHROPIC_BASE_URL"]), agent_calls(turn)
    call(client, False)
    first = time.time()
    for _ in range(calls):
        call(client, False)
    print(json.dumps([started, (time.time() - first) / calls, time.time()]), flush=True)
    os._exit(0)


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(command, provider, calls):
    """Seconds before the first line, for a call, after the last line, and of CPU for a call."""
    runs = []
    for _ in range(3):
        launched, used = time.time(), children_cpu()
        done = subprocess.run(
            command, env=os.environ | {"ANTHROPIC_BASE_URL": provider}, capture_output=True, check=True
        )
        started, call, ended = json.loads(done.stdout)
        runs.append((started - launched, call, time.time() - ended, (children_cpu() - used) / calls))
    return [min(column) for column in zip(*runs, strict=True)]


def main():
    refusing, nowhere = unserved_socket(hanging=False)
    with refusing, provider_process() as provider, collector_process() as collector:
        print(f"{'Milliseconds added':36}{'start':>8}{'a call':>8}{'end':>8}{'CPU a call':>12}")
        for size, turn, calls in (("200 KB", 28, 400), ("2 MB", 380, 40)):
            python = [sys.executable, "-c", PROGRAM.format(turn, calls)]
            alone = measure(python, provider, calls)
            for name, url in (("a collector", collector), ("the report", nowhere)):
                watched = measure([CACHEBLAME, "run", "--url", url, "--", *python], provider, calls)
                start, call, end, cpu = ((ours - theirs) * 1000 for ours, theirs in zip(watched, alone, strict=True))
                print(
                    f"{f'{calls} calls of {size}, {name}':36}{start:8.0f}{call:8.2f}{end:8.0f}{cpu:12.2f}", flush=True
                )


if __name__ == "__main__":
    main()
