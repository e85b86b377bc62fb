import asyncio
import gc
import io
import json
import subprocess
import sys
from unittest.mock import Mock

import anthropic
import httpx
import httpx2
import pytest
import requests

import cacheblame
from cacheblame.capture.recording import Recording
from cacheblame.capture.records import Call
from cacheblame.client import client as hook
from cacheblame.hooks import observe
from cacheblame.model.dedupe import distinct_calls
from cacheblame.parsing.reader import Reader
from tests.support.sdks import (
    BEDROCK_CLAUDE,
    CLAUDE,
    KEY,
    anthropic_client,
    boto_client,
    chat,
    gemini_client,
    generate,
    messages,
    messages_request,
    openai_client,
)

REQUEST = {"model": CLAUDE, **messages_request("Be brief.", ["Hi"])}


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.levelname == "WARNING"]


@pytest.fixture
def client(provider, delivered):
    return cacheblame.watch(anthropic_client(provider.url))


def test_helpers_wrappers_and_copies_are_watched(client, provider, delivered):
    with client.messages.stream(**REQUEST) as stream:
        assert stream.get_final_text() == provider.text
    raw = client.messages.with_raw_response.create(**REQUEST)
    assert raw.parse().content[0].text == provider.text
    assert raw.http_response.elapsed.total_seconds() > 0
    with client.messages.with_streaming_response.create(**REQUEST, stream=True) as response:
        assert "event: message_stop" in list(response.iter_lines())
    client.beta.messages.create(**REQUEST, betas=["context-1m-2025-08-07"])
    client.with_options(timeout=5).copy(max_retries=0).with_middleware().messages.create(**REQUEST)

    assert [snapshot.usage.output_tokens for snapshot in delivered()] == [7] * 5
    assert delivered()[3].settings["betas"] == ["context-1m-2025-08-07"]


def test_openai_helpers_and_wrappers_are_watched(provider, delivered):
    client = cacheblame.watch(openai_client(provider.url)).with_options(timeout=5)
    with client.responses.stream(model="gpt-5", input="Hi") as stream:
        assert stream.get_final_response().output_text == provider.text
    assert client.responses.with_raw_response.create(model="gpt-5", input="Hi").parse().output_text == provider.text
    with client.responses.with_streaming_response.create(model="gpt-5", input="Hi") as response:
        assert response.json()["status"] == "completed"

    assert [snapshot.usage.output_tokens for snapshot in delivered()] == [7] * 3


def test_a_chat_stream_without_usage_is_not_given_any_and_is_warned_of_once(
    provider, delivered, scripted_collector, caplog
):
    client = cacheblame.watch(openai_client(provider.url))
    for _ in range(2):
        list(client.chat.completions.create(model="gpt-5", messages=[{"role": "user", "content": "Hi"}], stream=True))

    assert "stream_options" not in provider.requests[0].json
    assert delivered()[0].usage.input_tokens is None
    assert ["include_usage" in warning for warning in warnings_in(caplog)] == [True]
    assert (scripted_collector.drops, cacheblame.dropped()) == ({}, {})


def test_a_stream_that_is_closed_unread_is_delivered_without_a_warning(provider, delivered, caplog):
    client = cacheblame.watch(openai_client(provider.url))
    client.chat.completions.create(model="gpt-5", messages=[{"role": "user", "content": "Hi"}], stream=True).close()

    assert (len(delivered()), warnings_in(caplog)) == (1, [])


def test_a_request_in_no_known_format_is_counted_unless_it_is_for_embeddings(provider, delivered, monkeypatch):
    monkeypatch.setattr(provider, "answer", lambda *_: ("1", {"generation": "Hello"}, None))
    client = cacheblame.watch(boto_client(provider.url))
    for model in ("meta.llama3-8b-instruct-v1:0", "amazon.titan-embed-text-v2:0"):
        client.invoke_model(modelId=model, body='{"prompt": "Hi"}')["body"].read()
    assert (delivered(), cacheblame.dropped()) == ([], {"passed_over": 1})


def test_a_copy_with_another_http_client_is_watched(client, delivered):
    answer = messages(client.with_options(timeout=5).copy(http_client=httpx2.Client()))
    assert [snapshot.id for snapshot in delivered()] == [answer.id]


def test_a_client_whose_calls_cannot_be_seen_keeps_working_and_is_named(
    provider, delivered, scripted_collector, caplog
):
    http = httpx2.Client()
    http.send = http.send
    assert messages(cacheblame.watch(anthropic_client(provider.url, http_client=http))).content
    assert (delivered(), scripted_collector.drops) == ([], {"unsupported_sdk": 1})
    assert ["Anthropic: The `send`" in warning for warning in warnings_in(caplog)] == [True]


def test_calls_that_are_not_to_a_model_are_ignored(client, delivered):
    client.models.list()
    client.messages.count_tokens(model=CLAUDE, messages=REQUEST["messages"])
    assert (delivered(), cacheblame.dropped()) == ([], {})


@pytest.mark.parametrize("library", [httpx2, httpx])
def test_an_http_client_that_is_shared_stays_as_it_was(library, provider, delivered):
    seen = []
    with library.Client(event_hooks={"response": [seen.append]}) as shared:
        watched = cacheblame.watch(openai_client(provider.url, http_client=shared))
        list(chat(watched, stream=True))
        del watched
        gc.collect()
        chat(openai_client(provider.url, http_client=shared))
        assert (type(shared), shared.is_closed, len(seen)) == (library.Client, False, 2)
    assert len(delivered()) == 1


def test_closing_a_watched_client_closes_its_connections(provider):
    client = anthropic_client(provider.url)
    http = client._client
    with cacheblame.watch(client) as watched:
        messages(watched)
    assert http.is_closed


def test_a_mock_transport_is_watched(provider, delivered):
    body = messages(anthropic_client(provider.url)).to_dict()
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=body)))
    messages(cacheblame.watch(anthropic_client(provider.url, http_client=http)))
    assert [snapshot.id for snapshot in delivered()] == [body["id"]]


def test_two_watches_of_one_client_keep_their_own_settings(provider, delivered):
    client = anthropic_client(provider.url)
    planner, writer = cacheblame.watch(client, source="planner"), cacheblame.watch(client, source="writer")
    messages(planner)
    messages(writer)
    assert [snapshot.tags["source"] for snapshot in delivered()] == ["planner", "writer"]


def test_other_clients_of_the_same_sdk_are_not_watched(provider, delivered):
    for connect in (gemini_client, anthropic_client):
        cacheblame.watch(connect(provider.url))
    generate(unwatched := gemini_client(provider.url))
    messages(anthropic_client(provider.url))
    unwatched.close()
    assert delivered() == []


def test_geminis_interactions_are_watched(provider, delivered, monkeypatch):
    answer = {"id": "turn_1", "status": "completed", "usage": {"total_input_tokens": 9, "total_cached_tokens": 4}}
    monkeypatch.setattr(provider, "answer", lambda *_: ("1", answer, None))
    with cacheblame.watch(gemini_client(provider.url)) as client:
        client.interactions.create(model="gemini-2.5-flash", input="Hi")
    assert [(snapshot.id, snapshot.usage.cache_read_tokens) for snapshot in delivered()] == [("turn_1", 4)]


@pytest.mark.parametrize("stream", [False, True])
def test_gemini_is_watched_on_its_route_for_mutual_tls(stream, provider, delivered, monkeypatch):
    with cacheblame.watch(gemini_client(provider.url)) as client:
        monkeypatch.setattr(client._api_client, "_use_google_auth_sync", lambda: True)
        client._api_client._authorized_session = session = requests.Session()
        session._is_mtls = False
        list(generate(client, stream=stream))
    assert [snapshot.usage.output_tokens for snapshot in delivered()] == [7]


def test_history_edited_in_place_after_a_call_does_not_change_its_record(client, delivered):
    request = json.loads(json.dumps(REQUEST))
    client.messages.create(**request)
    request["messages"][0]["content"][0]["text"] = "Hello"
    client.messages.create(**request)
    assert [snapshot.messages.weight for snapshot in delivered()] == [2, 5]


def test_invoke_model_takes_a_file_and_gives_a_body_that_can_be_read_in_any_way(provider, delivered):
    client = cacheblame.watch(boto_client(provider.url))
    request = json.dumps({"anthropic_version": "bedrock-2023-05-31", **messages_request("Be brief.", ["Hi"])})
    bodies = [client.invoke_model(modelId=BEDROCK_CLAUDE, body=io.BytesIO(request.encode()))["body"] for _ in range(3)]
    with bodies[0] as raw:
        answers = [raw.read(), b"".join(bodies[1].iter_chunks(7)), io.BufferedReader(bodies[2]).read()]

    assert {received.body for received in provider.requests} == {request.encode()}
    assert [snapshot.id for snapshot in delivered()] == [json.loads(answer)["id"] for answer in answers]


def test_a_stream_that_goes_on_after_a_flush_is_one_call_with_its_final_usage(client, provider, delivered):
    provider.flowing.clear()
    stream = messages(client, stream=True)
    next(stream)
    assert delivered()[0].usage.output_tokens != 7
    provider.flowing.set()
    list(stream)
    assert [snapshot.usage.output_tokens for snapshot in distinct_calls(delivered())] == [7]


def test_a_cancelled_task_is_cancelled_and_its_stream_counts(provider, delivered):
    async def main():
        async with cacheblame.watch(anthropic_client(provider.url, "AsyncAnthropic")) as client:
            stream = await messages(client, stream=True)
            await anext(stream)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(stream), 0.01)

    provider.flowing.clear()
    asyncio.run(main())
    assert not hook._open_calls
    assert len(delivered()) == 1


@pytest.mark.parametrize("place", ["__init__", "start_response", "follow", "exchange"])
def test_a_fault_in_the_hook_is_counted_and_never_reaches_the_application(
    place, client, provider, delivered, scripted_collector, hook_faults, monkeypatch
):
    monkeypatch.setattr(Call if place == "exchange" else Recording, place, lambda *_, **__: 1 / 0)
    assert messages(client).content[0].text == provider.text
    delivered()
    assert isinstance(hook_faults.pop(), ZeroDivisionError)
    assert cacheblame.dropped() == {"internal_error": 1}
    assert scripted_collector.drops == {"internal_error": 1}


def test_an_http_client_with_slots_keeps_working(provider, delivered):
    class Signing(httpx2.Client):
        __slots__ = ("team",)

        def send(self, request, **options):
            request.headers["X-Team"] = self.team
            return super().send(request, **options)

    http = Signing()
    http.team = "shop"
    answer = messages(cacheblame.watch(anthropic_client(provider.url, http_client=http)))
    assert [snapshot.id for snapshot in delivered()] == [answer.id]


def test_a_mock_made_from_a_clients_spec_comes_back_as_it_is():
    double = Mock(spec=anthropic.Anthropic)
    assert cacheblame.watch(double) is double


def test_settings_come_from_arguments_then_the_environment(provider, delivered, scripted_collector, monkeypatch):
    for name, value in {"PROJECT": "shop", "RELEASE": "a41f", "ENVIRONMENT": "", "KEY": "cb_key\n"}.items():
        monkeypatch.setenv(f"CACHEBLAME_{name}", value)
    messages(cacheblame.watch(anthropic_client(provider.url), release="b52e", source="planner"))

    assert delivered()[0].tags == {"project": "shop", "release": "b52e", "source": "planner"}
    assert scripted_collector.posts[0].headers["Authorization"] == "Bearer cb_key"


@pytest.mark.parametrize(
    ("content", "system_sent", "message_sent"), [("none", False, False), (None, True, False), ("all", True, True)]
)
def test_content_decides_which_text_leaves(content, system_sent, message_sent, provider, delivered, scripted_collector):
    messages(cacheblame.watch(anthropic_client(provider.url), content=content), "Sell umbrellas.", ["My dog is ill."])
    delivered()
    [post] = scripted_collector.posts
    assert (b"umbrellas" in post.body, b"dog is ill" in post.body) == (system_sent, message_sent)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"content": "everything"}, ValueError, "none, prompts or all"),
        ({"url": "localhost:8471"}, ValueError, "http:// or https://"),
        ({"url": "http://127.0.0.1:port"}, ValueError, "http:// or https://"),
        ({"url": "http://me:secret@127.0.0.1"}, ValueError, "no user, password"),
        ({"key": "a\r\nX-Other: b"}, ValueError, "key is not valid"),
        ({"project": 7}, TypeError, "project must be a string"),
        ({"release": "r" * 257}, ValueError, "release is longer"),
    ],
)
def test_a_bad_setting_fails_at_once(settings, error, message, provider):
    with pytest.raises(error, match=message):
        cacheblame.watch(anthropic_client(provider.url), **settings)


def test_anything_but_a_supported_client_is_refused_by_name(provider):
    for thing, name in [
        (None, "NoneType"),
        (anthropic.Anthropic, "the class anthropic.Anthropic"),
        (anthropic_client(provider.url).messages, "Messages"),
        (boto_client(provider.url, "sts"), "a client of sts"),
    ]:
        with pytest.raises(TypeError, match=name):
            cacheblame.watch(thing)


@pytest.mark.parametrize("unwatched", [False, True])
def test_an_observer_gets_each_call_once_in_place_of_the_collector(unwatched, client, provider, delivered):
    exchanges, other = [], anthropic_client(provider.url)
    with observe(exchanges.append, unwatched=unwatched):
        ids = [messages(client).id, messages(other).id]
    afterwards = messages(client).id
    messages(other)

    assert [Reader("all").read(exchange).id for exchange in exchanges] == ids[: 1 + unwatched]
    assert [snapshot.id for snapshot in delivered()] == [afterwards]


def test_the_client_inside_langchain_can_be_watched(provider, delivered):
    from langchain_anthropic import ChatAnthropic

    client = cacheblame.watch(anthropic_client(provider.url))
    model = ChatAnthropic(model=CLAUDE, max_tokens=100, client=client)
    assert model.invoke("Hi").text == "".join(chunk.text for chunk in model.stream("Hi")) == provider.text

    source = f"{__name__}.test_the_client_inside_langchain_can_be_watched"
    assert [snapshot.tags["source"] for snapshot in delivered()] == [source] * 2


def test_the_client_inside_pydantic_ai_can_be_watched(provider, delivered):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = cacheblame.watch(anthropic.AsyncAnthropic(base_url=provider.url, api_key=KEY))
    agent = Agent(AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=client)))
    with cacheblame.context(conversation="ticket-81"):
        assert asyncio.run(agent.run("Hi")).output == provider.text
    assert [snapshot.tags["conversation"] for snapshot in delivered()] == ["ticket-81"]


def test_the_hook_loads_no_sdk_no_server_library_and_starts_no_thread():
    script = (
        "import sys, threading, cacheblame; light = set(sys.modules); cacheblame.watch\n"
        "assert not {'httpx2', 'msgspec'} & light and threading.active_count() == 1\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    heavy = {"anthropic", "openai", "botocore", "fastapi", "sqlalchemy", "cacheblame_detector", "cacheblame.budget"}
    assert "cacheblame.hooks" in loaded
    assert not heavy & set(loaded)
