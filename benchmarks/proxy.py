"""What the proxy adds before the first byte of a streamed 200 KB call, while other streams flow through it.

Provider, proxy and collector are other processes. Each open stream brings ten events a second, and is replaced when
it ends. Direct and proxied calls take turns, each on a connection that is kept alive.
"""

import argparse
import http.client
import json
import multiprocessing
import statistics
import tempfile
import threading
import time
from pathlib import Path

from tests.support.agent_workload import agent_request
from tests.support.proxy import running_proxy
from tests.support.service import Service
from tests.support.stub import provider_process

BODY = json.dumps(agent_request(28) | {"stream": True}).encode()


def connect(url):
    return http.client.HTTPConnection(url.removeprefix("http://"))


def first_byte_ms(connection, headers):
    started = time.perf_counter()
    connection.request("POST", "/v1/messages", BODY, headers)
    response = connection.getresponse()
    assert response.read(1) == b"e"
    elapsed = time.perf_counter() - started
    response.read()
    return elapsed * 1000


def keep_streams_open(url, streams, ready):
    def stream_forever():
        connection = connect(url)
        while True:
            first_byte_ms(connection, {"X-Stub-Pause-Seconds": "0.1"})

    for _ in range(streams):
        threading.Thread(target=stream_forever).start()
        time.sleep(10 / streams)  # a stream lasts about ten seconds, so that their starts stay spread out
    ready.set()


def measure(provider, proxy, streams, calls):
    ready = multiprocessing.Event()
    load = multiprocessing.Process(target=keep_streams_open, args=(proxy, streams, ready))
    load.start()
    try:
        assert ready.wait(60)
        connections = connect(provider), connect(proxy)
        pairs = [[first_byte_ms(connection, {}) for connection in connections] for _ in range(calls)]
    finally:
        load.kill()
    direct, proxied = (statistics.quantiles(times, n=20) for times in zip(*pairs, strict=True))
    print(f"{streams:12}{direct[9]:10.2f}{proxied[9] - direct[9]:+14.2f}{proxied[18] - direct[18]:+14.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, provider_process() as provider:
        service = Service(Path(folder, "proxy.db"), Path(folder, "log")).launch()
        try:
            with running_proxy(provider, service.wait_until_up().url) as proxy:
                print(f"{'Streams open':12}{'direct ms':>10}{'added, median':>14}{'added, p95':>14}")
                for streams in (0, 100):
                    measure(provider, proxy, streams, options.calls)
        finally:
            service.kill()


if __name__ == "__main__":
    main()
