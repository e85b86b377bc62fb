"""What the proxy adds before the first and the last byte of a streamed call, also while other streams flow through it.

Provider, proxy and collector are other processes. Each open stream brings ten events a second, and is replaced when
it ends. Direct and proxied calls take turns, each on a connection that is kept alive.
"""

import argparse
import http.client
import json
import multiprocessing
import statistics
import threading
import time

from tests.support.agent_workload import agent_request
from tests.support.proxy import running_proxy
from tests.support.service import collector_process
from tests.support.stub import provider_process

BODY, LARGE_BODY = (json.dumps(agent_request(turn) | {"stream": True}).encode() for turn in (28, 380))


def connect(url):
    return http.client.HTTPConnection(url.removeprefix("http://"))


def call_ms(connection, body, headers):
    """Until the first byte, and until the last."""
    started = time.perf_counter()
    connection.request("POST", "/v1/messages", body, headers)
    response = connection.getresponse()
    assert response.read(1) == b"e"
    first = time.perf_counter()
    response.read()
    return (first - started) * 1000, (time.perf_counter() - started) * 1000


def keep_streams_open(url, streams, ready):
    def stream_forever():
        connection = connect(url)
        while True:
            call_ms(connection, BODY, {"X-Stub-Pause-Seconds": "0.1"})

    for _ in range(streams):
        threading.Thread(target=stream_forever).start()
        time.sleep(10 / streams)  # a stream lasts about ten seconds, so that their starts stay spread out
    ready.set()


def measure(title, provider, proxy, calls, body=BODY, streams=0):
    ready = multiprocessing.Event()
    load = multiprocessing.Process(target=keep_streams_open, args=(proxy, streams, ready))
    load.start()
    try:
        assert ready.wait(60)
        connections = connect(provider), connect(proxy)
        pairs = [[call_ms(connection, body, {}) for connection in connections] for _ in range(calls)]
    finally:
        load.kill()
    print(f"{title:28}", end="")
    for byte in (0, 1):
        direct, proxied = (statistics.quantiles([pair[way][byte] for pair in pairs], n=20) for way in (0, 1))
        print(f"{direct[9]:12.2f}{proxied[9] - direct[9]:+8.2f}{proxied[18] - direct[18]:+8.2f}", end="")
    print(flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500)
    options = parser.parse_args()
    print(
        f"{'Milliseconds':28}" + "".join(f"{byte:>12}{'added':>8}{'at p95':>8}" for byte in ("first byte", "last byte"))
    )
    with collector_process() as collector:
        with provider_process() as provider, running_proxy(provider, collector) as proxy:
            measure("200 KB", provider, proxy, options.calls)
            measure("2 MB", provider, proxy, options.calls // 10, LARGE_BODY)
            measure("200 KB, 100 streams open", provider, proxy, options.calls, streams=100)
        with provider_process(4_000) as provider, running_proxy(provider, collector) as proxy:
            measure("200 KB, 4,000 events", provider, proxy, options.calls // 10)


if __name__ == "__main__":
    main()
