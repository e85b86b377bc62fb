"""Latency and CPU that the hook adds to a 200 KB call, for each SDK.

The provider and the collector are other processes. Bare and watched clients take turns call by call, and each call
ends in 5 KB that were not sent before. Latency is the median difference within a turn. CPU is the same for the
calling thread, plus all that the background thread uses to read and send. OpenLLMetry is measured too if
opentelemetry-instrumentation-anthropic is installed.
"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cacheblame
from tests.support.agent_workload import agent_request
from tests.support.sdks import SDKS, close, finish
from tests.support.service import Service
from tests.support.stub import provider_process

REQUEST = agent_request(28)
SYSTEM = json.dumps([REQUEST["tools"], REQUEST["system"]])
TURNS = [json.dumps(message["content"]) for message in REQUEST["messages"]]
serial = count()


def agent_call(client, stream):
    *history, last = REQUEST["messages"]
    [result] = last["content"]
    fresh = last | {"content": [result | {"content": f"{next(serial)} {result['content']}"}]}
    return client.messages.create(**REQUEST | {"messages": [*history, fresh]}, stream=stream)


def text_call(call, client, stream):
    """The same text as plain turns, for the other APIs."""
    return call(client, SYSTEM, [*TURNS[:-1], f"{next(serial)} {TURNS[-1]}"], stream)


class Contender(NamedTuple):
    client: object
    flush: Callable[[], bool]
    thread_prefix: str

    def background_seconds(self):
        """The CPU time of its threads, once they have sent everything."""
        assert self.flush()
        threads = [thread for thread in threading.enumerate() if thread.name.startswith(self.thread_prefix)]
        assert threads
        return sum(time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) for thread in threads)


def openllmetry(client, provider):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    tracing = TracerProvider()
    tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{provider}/v1/traces")))
    AnthropicInstrumentor().instrument(tracer_provider=tracing)
    client.messages.create = client.messages.create  # it patches the class: only this client is to keep the patch
    AnthropicInstrumentor().uninstrument()
    return Contender(client, tracing.force_flush, "OtelBatchSpan")


async def take_turns(sdk, stream, clients, seconds):
    """For each client, the latency and the calling thread's CPU time of each call."""
    calls, deadline = {name: [] for name in clients}, time.monotonic() + seconds
    while time.monotonic() < deadline:
        for name in random.sample(list(clients), len(clients)):
            started, used = time.perf_counter(), time.thread_time()
            await finish(sdk, clients[name], stream)
            calls[name].append((time.perf_counter() - started, time.thread_time() - used))
    return calls


async def compare(name, provider, collector, seconds):
    sdk = SDKS[name]
    sdk = sdk._replace(call=agent_call if "Anthropic" in name else partial(text_call, sdk.call))
    watched = cacheblame.watch(sdk.connect(provider), url=collector)
    contenders = {"cacheblame": Contender(watched, partial(cacheblame.flush, 60), "cacheblame-sender")}
    if name == "Anthropic":
        seconds *= 3  # the headline figure
        with suppress(ModuleNotFoundError):
            contenders["OpenLLMetry"] = openllmetry(sdk.connect(provider), provider)
    clients = {"bare": sdk.connect(provider)} | {label: each.client for label, each in contenders.items()}
    for stream in (False, True):
        await take_turns(sdk, stream, clients, 0.2)  # to warm up
        before = {label: each.background_seconds() for label, each in contenders.items()}
        calls = await take_turns(sdk, stream, clients, seconds)
        bare = statistics.median(latency for latency, _ in calls["bare"])
        for label, contender in contenders.items():
            turns = list(zip(calls[label], calls["bare"], strict=True))
            latency, cpu = (statistics.median(own[i] - other[i] for own, other in turns) for i in (0, 1))
            cpu += (contender.background_seconds() - before[label]) / len(turns)
            figures = f"{bare * 1000:8.2f}  {label:12}{latency * 1000:+8.2f}{cpu * 1000:+8.2f}{len(turns):8}"
            print(f"{name + ', streamed' * stream:34}{figures}", flush=True)
    for client in clients.values():
        await close(client)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    parser.add_argument("--sdk", action="append", choices=SDKS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, provider_process() as provider:
        service = Service(Path(folder, "hook.db"), Path(folder, "log")).launch()
        try:
            service.wait_until_up()
            print(f"{'Milliseconds a call':34}{'bare':>8}  {'added by':12}{'latency':>8}{'CPU':>8}{'calls':>8}")
            for name in options.sdk or SDKS:
                asyncio.run(compare(name, provider, service.url, options.seconds))
            assert not cacheblame.dropped()
        finally:
            service.kill()


if __name__ == "__main__":
    main()
