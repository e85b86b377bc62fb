"""Every SDK, for real, against the stub."""

import asyncio
import gc
from contextlib import suppress

import pytest

import cacheblame
from cacheblame.model.dedupe import distinct_calls
from tests.support.sdks import KEY, SDKS, close, finish, start
from tests.support.servers import unserved_socket
from tests.support.service import wait_for

LONG_SYSTEM = "".join(f"Rule {number}: answer plainly.\n" for number in range(600))
# These differ between any two calls.
PER_CALL_HEADERS = {"x-amz-date", "amz-sdk-invocation-id", "idempotency-key"}

every_sdk = pytest.mark.parametrize("sdk", SDKS.values(), ids=SDKS)
either_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


async def first_event(stream):
    return await anext(aiter(stream)) if hasattr(stream, "__aiter__") else next(iter(stream))


# One client for each HTTP library and way of reading a response.
_INSTRUMENTED = ("Anthropic", "AsyncOpenAI chat", "genai aiohttp", "boto3 converse", "boto3 invoke")
every_way_in = pytest.mark.parametrize(
    ("sdk", "hook"),
    [pytest.param(SDKS[name], "watch", id=name) for name in SDKS]
    + [pytest.param(SDKS[name], "instrument", id=f"{name}, instrumented") for name in _INSTRUMENTED],
)


def run(sdk, provider, scenario, hook="watch", **settings):
    """Runs `await scenario(client)` on a new client."""

    async def main():
        client = sdk.connect(provider.url)
        if hook == "instrument":
            cacheblame.instrument(**settings)
        elif hook:
            client = cacheblame.watch(client, **settings)
        try:
            return await scenario(client)
        finally:
            await close(client)

    return asyncio.run(main())


def on_the_wire(request):
    headers = [
        (name, value.partition("Signature=")[0])
        for name, value in request.headers
        if name.lower() not in PER_CALL_HEADERS
    ]
    return request.method, request.path, headers, request.body


@every_way_in
def test_the_wire_and_the_results_are_the_same_with_the_collector_up_down_or_hanging(
    sdk, hook, provider, scripted_collector, no_collector
):
    async def both(client):
        results = [await finish(sdk, client)]
        cacheblame.flush(0)  # the sender is busy with the collector during the next call
        return [*results, await finish(sdk, client, stream=True)]

    def outcome(**options):
        provider.reset()
        provider.requests.clear()
        return run(sdk, provider, both, **options), [on_the_wire(request) for request in provider.requests]

    bare = outcome(hook=None)
    listener, hanging = unserved_socket(hanging=True)
    with listener:
        for url in (scripted_collector.url, no_collector, hanging):
            assert outcome(hook=hook, url=url) == bare
    # A flush also delivers a stream that its SDK has not closed yet, so a call can have two records.
    wait_for(lambda: len(distinct_calls(scripted_collector.snapshots)) == 2)


@every_way_in
@either_way
def test_a_call_arrives_with_its_prompt_and_usage(sdk, hook, stream, provider, delivered, scripted_collector):
    async def two_turns(client):
        await finish(sdk, client, stream, system=LONG_SYSTEM, turns=["One"])
        provider.gzip = True
        await finish(sdk, client, stream, system=LONG_SYSTEM, turns=["One", "Two", "Three"])

    run(sdk, provider, two_turns, hook)

    first, second = delivered()
    usage = provider.usages[-1]
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    assert second.usage.cache_read_tokens == (details["cached_tokens"] if details else usage["cache_read_input_tokens"])
    assert second.usage.cache_read_tokens > 3_000
    assert (first.usage.cache_read_tokens, second.usage.output_tokens) == (0, 7)
    assert (first.api, first.messages.count, second.messages.count) == (sdk.api, 1, 3)
    assert first.system == second.system
    assert first.id != second.id
    assert second.tags["source"].startswith("tests.")
    assert not any(KEY.encode() in post.body for post in scripted_collector.posts)


@every_way_in
@pytest.mark.parametrize("leaving", ["closed", "forgotten", "still held"])
def test_a_stream_abandoned_early_still_counts(sdk, hook, leaving, provider, delivered):
    async def abandon(client):
        provider.flowing.clear()
        stream = await start(sdk, client, stream=True)
        await first_event(stream)
        if leaving == "still held":
            return list(delivered())
        if leaving == "closed":
            await close(stream)
        del stream
        for _ in range(3):  # asyncio closes collected generators one level at a time
            gc.collect()
            await asyncio.sleep(0)
        return delivered()

    gc.freeze()  # so that a collection need not walk all of the SDKs
    try:
        [snapshot] = distinct_calls(run(sdk, provider, abandon, hook))
    finally:
        gc.unfreeze()

    assert snapshot.messages.count == 1
    assert (snapshot.usage.cache_read_tokens is None) == (sdk.api != "anthropic")


@every_way_in
def test_a_stream_that_breaks_raises_as_it_would_and_still_counts(sdk, hook, provider, delivered):
    async def failure(client):
        with pytest.raises(Exception) as raised:
            await finish(sdk, client, stream=True)
        return raised.type

    provider.cut_streams = True
    assert run(sdk, provider, failure, hook=None) == run(sdk, provider, failure, hook)
    [snapshot] = distinct_calls(delivered())
    assert snapshot.messages.count == 1


@every_way_in
def test_an_error_reaches_the_application_and_a_retried_call_counts_once(sdk, hook, provider, delivered):
    async def failure(client):
        provider.failures.append(400)
        with pytest.raises(Exception, match="scripted failure") as raised:
            await finish(sdk, client)
        return raised.type, str(raised.value)

    assert run(sdk, provider, failure, hook=None) == run(sdk, provider, failure, hook)
    assert delivered() == []

    provider.failures.append(503)
    cacheblame.notify_compaction("snip")
    run(sdk, provider, lambda client: finish(sdk, client), hook)
    [snapshot] = delivered()
    assert len(provider.requests) == 4
    assert snapshot.compaction_level == "snip"


@every_way_in
def test_an_attempt_without_an_answer_counts_with_unknown_usage(sdk, hook, provider, delivered):
    async def call(client):
        with suppress(Exception):  # not every SDK tries again
            await finish(sdk, client)

    provider.unanswered = 1
    run(sdk, provider, call, hook)
    attempt, *retries = delivered()
    assert (attempt.unanswered, attempt.usage.input_tokens, attempt.messages.count) == (True, None, 1)
    assert [retry.unanswered for retry in retries] == [False] * (len(provider.requests) - 1)


@every_sdk
def test_a_watched_client_in_an_instrumented_process_counts_once_with_its_own_settings(sdk, provider, delivered):
    async def twice(client):
        await finish(sdk, client)
        await finish(sdk, client, stream=True)

    cacheblame.instrument(project="process")
    run(sdk, provider, twice, project="client")
    assert [snapshot.project for snapshot in delivered()] == ["client"] * 2


@pytest.mark.parametrize("name", [name for name in SDKS if "Anthropic" in name or "OpenAI" in name])
def test_a_copy_stays_watched(name, provider, delivered):
    async def copied(client):
        await finish(SDKS[name], copy := client.with_options(timeout=5).copy(max_retries=0))
        await close(copy)

    run(SDKS[name], provider, copied)
    assert len(delivered()) == 1


@every_sdk
def test_watching_twice_counts_once_with_the_later_settings(sdk, provider, delivered):
    async def again(client):
        await finish(sdk, cacheblame.watch(client, project="second"))

    run(sdk, provider, again, project="first")
    assert [snapshot.project for snapshot in delivered()] == ["second"]
