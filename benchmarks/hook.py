"""Latency and CPU that the hook adds to a 200 KB call, beside OpenLLMetry if that is installed.

Each contender has a process of its own and makes its calls back to back, so that its background threads compete with
its own calls and with nobody else's. Each call ends in 5 KB that were not sent before. The provider is another process,
and a third discards what the contenders send, so that no collector's work takes their cores. `own handler` is `watch`
in a program that handles SIGTERM, as uvicorn does, where the hook sends far more often.

Two processes differ by more than a hook adds, so each is its own control: in its turn it plays one round with its hook
on and one with it off, in random order, and flushes after each. Latency is a round's mean time a call. CPU is the whole
process's over the round and its flush. Each figure is the median difference between the two rounds, with its standard
error. The last row is for a request that is not a model call.
"""

import argparse
import asyncio
import multiprocessing
import os
import random
import signal
import statistics
import time
import traceback
from functools import partial
from importlib.util import find_spec
from itertools import count

import cacheblame
from cacheblame.client import client as hook
from tests.support.agent_workload import agent_request
from tests.support.sdks import SDKS, finish
from tests.support.stub import provider_process

HEADING = f"{'Milliseconds a call':34}{'bare':>8}  {'added by':12}{'latency':>14}{'CPU':>14}"
serial = count(time.time_ns())


def agent_calls(turn=28):
    request = agent_request(turn)
    *history, last = request["messages"]
    [result] = last["content"]

    def call(client, stream):
        fresh = last | {"content": [result | {"content": f"{next(serial)} {result['content']}"}]}
        return client.messages.create(**request | {"messages": [*history, fresh]}, stream=stream)

    return call


def other_requests():
    return lambda client, stream: client.models.list()


def watch(connect, provider, sink):
    bare, watched = connect(provider), cacheblame.watch(connect(provider), url=sink)
    return lambda is_on: watched if is_on else bare, partial(cacheblame.flush, 60)


def own_handler(*arguments):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    return watch(*arguments)


def instrument(connect, provider, sink):
    client = connect(provider)
    cacheblame.instrument(url=sink)
    options = hook.instrumented

    def switch(is_on):
        hook.instrumented = options if is_on else None
        return client

    return switch, partial(cacheblame.flush, 60)


def openllmetry(connect, provider, sink):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    client, tracing, instrumentor = connect(provider), TracerProvider(), AnthropicInstrumentor()
    tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sink}/v1/traces")))

    def switch(is_on):
        if is_on != instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.instrument(tracer_provider=tracing) if is_on else instrumentor.uninstrument()
        return client

    return switch, tracing.force_flush


async def contend(contender, sdk_name, make_call, stream, calls, addresses, pipe):
    """Plays a round whenever the pipe says whether its hook is on, and answers with the seconds and CPU a call."""
    sdk = SDKS[sdk_name]._replace(call=make_call())
    switch, flush = contender(sdk.connect, *addresses)
    while (is_on := pipe.recv()) is not None:
        client = switch(is_on)
        started, used = time.perf_counter(), time.process_time()
        for _ in range(calls):
            await finish(sdk, client, stream=stream)
        elapsed = time.perf_counter() - started
        assert flush()
        assert not cacheblame.dropped()
        pipe.send((elapsed / calls, (time.process_time() - used) / calls))


def start_contender(*arguments):
    """Not with `multiprocessing.Process`, in which the hook sends more often. Returns the pipe to it."""
    ours, theirs = multiprocessing.Pipe()
    if not os.fork():
        try:
            ours.close()
            asyncio.run(contend(*arguments, theirs))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    theirs.close()
    return ours


def compare(title, contenders, make_call, addresses, *, turns, calls, sdk="Anthropic", stream=False):
    pipes = {each: start_contender(each, sdk, make_call, stream, calls, addresses) for each in contenders}
    results = {(contender, is_on): [] for contender in contenders for is_on in (True, False)}
    for _ in range(turns + 1):  # the first warms up
        for contender, pipe in pipes.items():
            for is_on in random.sample([True, False], 2):
                pipe.send(is_on)
                results[contender, is_on].append(pipe.recv())
    for contender, pipe in pipes.items():
        pipe.send(None)
        pairs = list(zip(results[contender, True], results[contender, False], strict=True))[1:]
        bare = statistics.median(off[0] for _, off in pairs) * 1000
        latency, cpu = (median_with_error([(on[i] - off[i]) * 1000 for on, off in pairs]) for i in (0, 1))
        print(f"{title:34}{bare:8.2f}  {contender.__name__.replace('_', ' '):12}{latency:>14}{cpu:>14}", flush=True)


def median_with_error(values):
    """The error comes from the spread between the quartiles, which one disturbed round does not widen."""
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{median:+.2f} ±{0.93 * (high - low) / len(values) ** 0.5:.2f}"


def with_peer(*contenders):
    has_peer = find_spec("opentelemetry.instrumentation") and find_spec("opentelemetry.instrumentation.anthropic")
    return [*contenders, openllmetry] if has_peer else contenders


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=9)
    turns = parser.parse_args().turns
    with provider_process() as provider, provider_process() as sink:
        print(HEADING)
        # A round lasts longer than the hook lingers, so that little of its work is left for the flush.
        play = partial(compare, addresses=(provider, sink), turns=turns)
        play("plain", with_peer(watch, instrument, own_handler), agent_calls, calls=250)
        play("streamed", with_peer(watch), agent_calls, calls=150, stream=True)
        play("other request", [instrument], other_requests, calls=250)


if __name__ == "__main__":
    main()
