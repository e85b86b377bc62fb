"""Latency and CPU that the hook adds to a 200 KB call, beside OpenLLMetry if that is installed.

Each contender has a process of its own and makes its calls back to back, so that its background threads compete with
its own calls and with nobody else's. The provider and the collector are other processes, and each call ends in 5 KB
that were not sent before. The contenders take turns, a round of calls at a time, and flush at the end of each round.

Latency is a round's mean time a call. CPU is the whole process's over the round and its flush. Each figure is the
median, over the rounds, of the difference from the bare client's round. The last rows are not model calls.
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import statistics
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import cacheblame
from tests.support.agent_workload import agent_request
from tests.support.sdks import SDKS, finish
from tests.support.service import Service
from tests.support.stub import provider_process

REQUEST = agent_request(28)
SYSTEM = json.dumps([REQUEST["tools"], REQUEST["system"]])
TURNS = [json.dumps(message["content"]) for message in REQUEST["messages"]]
ROUND_CALLS = 100
serial = count(time.time_ns())


def agent_call(client, stream):
    *history, last = REQUEST["messages"]
    [result] = last["content"]
    fresh = last | {"content": [result | {"content": f"{next(serial)} {result['content']}"}]}
    return client.messages.create(**REQUEST | {"messages": [*history, fresh]}, stream=stream)


def text_call(call, client, stream):
    """The same text as plain turns, for the other APIs."""
    return call(client, SYSTEM, [*TURNS[:-1], f"{next(serial)} {TURNS[-1]}"], stream)


def openllmetry(provider):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    tracing = TracerProvider()
    tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{provider}/v1/traces")))
    AnthropicInstrumentor().instrument(tracer_provider=tracing)
    return tracing.force_flush


async def contend(contender, name, provider, collector, pipe):
    """Plays a round whenever the pipe names its kind, and answers with the seconds and CPU seconds a call."""
    sdk = SDKS[name]
    sdk = sdk._replace(call=agent_call if "Anthropic" in name else partial(text_call, sdk.call))
    flush = openllmetry(provider) if contender == "OpenLLMetry" else partial(cacheblame.flush, 60)
    client = sdk.connect(provider)
    if contender == "watch":
        client = cacheblame.watch(client, url=collector)
    elif contender == "instrument":
        cacheblame.instrument(url=collector)
    while kind := pipe.recv():
        started, used = time.perf_counter(), time.process_time()
        for _ in range(ROUND_CALLS):
            if kind == "other request":
                client.models.list()
            else:
                await finish(sdk, client, stream=kind == "streamed")
        elapsed = time.perf_counter() - started
        assert flush()
        assert not cacheblame.dropped()
        pipe.send((elapsed / ROUND_CALLS, (time.process_time() - used) / ROUND_CALLS))


def run_contender(*arguments):
    asyncio.run(contend(*arguments))


def compare(name, contenders, kinds, rounds, provider, collector):
    pipes, context = {}, multiprocessing.get_context("spawn")
    for contender in ("bare", *contenders):
        pipes[contender], theirs = context.Pipe()
        context.Process(target=run_contender, args=(contender, name, provider, collector, theirs), daemon=True).start()
        theirs.close()
    for kind in kinds:
        results = {contender: [] for contender in pipes}
        for _ in range(rounds + 1):  # the first warms up
            for contender in random.sample(list(pipes), len(pipes)):
                pipes[contender].send(kind)
                results[contender].append(pipes[contender].recv())
        bare = statistics.median(seconds for seconds, _ in results["bare"][1:]) * 1000
        for contender in contenders:
            pairs = list(zip(results[contender], results["bare"], strict=True))[1:]
            latency, cpu = (statistics.median(own[i] - other[i] for own, other in pairs) * 1000 for i in (0, 1))
            print(f"{f'{name}, {kind}':34}{bare:8.2f}  {contender:12}{latency:+8.2f}{cpu:+8.2f}", flush=True)
    for pipe in pipes.values():
        pipe.send(None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--sdk", action="append", choices=SDKS, help="instead of Anthropic")
    parser.add_argument("--kind", action="append", choices=["plain", "streamed", "other request"])
    options = parser.parse_args()
    has_peer = find_spec("opentelemetry.instrumentation") and find_spec("opentelemetry.instrumentation.anthropic")
    with tempfile.TemporaryDirectory() as folder, provider_process() as provider:
        service = Service(Path(folder, "hook.db"), Path(folder, "log")).launch()
        try:
            service.wait_until_up()
            print(f"{'Milliseconds a call':34}{'bare':>8}  {'added by':12}{'latency':>8}{'CPU':>8}")
            for name in options.sdk or ["Anthropic"]:
                is_headline = name == "Anthropic"
                contenders = ["watch", "instrument", *["OpenLLMetry"] * bool(is_headline and has_peer)]
                kinds = options.kind or ["plain", "streamed", *["other request"] * is_headline]
                compare(name, contenders, kinds, options.rounds, provider, service.url)
        finally:
            service.kill()


if __name__ == "__main__":
    main()
