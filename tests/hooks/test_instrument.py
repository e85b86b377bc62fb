"""`instrument` with each HTTP library by itself. test_sdks.py has the SDKs on top of them."""

import asyncio
import json
import subprocess
import sys
import types
from pathlib import Path

import aiohttp
import httpx
import httpx2
import pytest
import requests

import cacheblame
from cacheblame.integrations import patch_http_libraries
from tests.support.sdks import CLAUDE, anthropic_client, messages, messages_request

REQUEST = {"model": CLAUDE, **messages_request("Be brief.", ["Hi"])}


def with_aiohttp(read, **options):
    async def post(url, body):
        async with aiohttp.ClientSession(**options) as session, session.post(url, json=body) as response:
            assert isinstance(response.content, aiohttp.StreamReader)
            return await read(response)

    return lambda url, body: asyncio.run(post(url, body))


async def joined(pieces):
    return b"".join([piece[0] if isinstance(piece, tuple) else piece async for piece in pieces])


class AiohttpTransport(httpx.AsyncBaseTransport):
    """One library on top of another, as in LiteLLM."""

    async def handle_async_request(self, request):
        async with aiohttp.request("POST", str(request.url), data=request.content) as response:
            return httpx.Response(response.status, content=await response.read())


def through_both(url, body):
    return asyncio.run(httpx.AsyncClient(transport=AiohttpTransport()).post(url, json=body)).content


WAYS = {
    "httpx": lambda url, body: httpx.post(url, json=body, verify=False).content,
    "httpx2": lambda url, body: httpx2.post(url, json=body, verify=False).content,
    "requests": lambda url, body: requests.post(url, json=body).content,
    "requests, text": lambda url, body: requests.post(url, data=json.dumps(body)).content,
    "requests, lines": lambda url, body: b"".join(requests.post(url, json=body, stream=True).iter_lines(8)),
    "aiohttp": with_aiohttp(lambda response: response.read()),
    "aiohttp, lines": with_aiohttp(lambda response: joined(response.content)),
    "aiohttp, chunked": with_aiohttp(lambda response: joined(response.content.iter_chunked(8))),
    "aiohttp, chunks": with_aiohttp(lambda response: joined(response.content.iter_chunks())),
    "aiohttp, compressed": with_aiohttp(lambda response: joined(response.content.iter_any()), auto_decompress=False),
    "httpx on aiohttp": through_both,
}


@pytest.mark.parametrize("post", WAYS.values(), ids=WAYS)
def test_a_call_is_seen_once_and_its_answer_is_unchanged(post, provider, delivered):
    def answers():
        provider.reset()
        results = []
        for provider.gzip in (False, True):
            results += [post(f"{provider.url}/v1/messages", REQUEST | {"stream": stream}) for stream in (False, True)]
        return results

    bare = answers()
    cacheblame.instrument()
    assert answers() == bare
    assert [snapshot.usage.output_tokens for snapshot in delivered()] == [7] * 4


@pytest.mark.parametrize("way", ["httpx", "requests", "aiohttp"])
def test_other_traffic_is_left_alone(way, provider, delivered, scripted_collector, monkeypatch):
    monkeypatch.setattr(provider, "answer", lambda *_: ("1", {"id": "1"}, None))
    cacheblame.instrument()
    for path in ("/v1/orders", "/channels/81/messages", "/forms/7/responses"):
        WAYS[way](provider.url + path, {"content": "Hello", "model": "Civic"})
    assert (delivered(), scripted_collector.posts) == ([], [])


@pytest.mark.parametrize("way", ["httpx", "requests", "aiohttp"])
def test_a_request_that_never_left_is_not_counted(way, no_collector, delivered):
    cacheblame.instrument()
    with pytest.raises((httpx.ConnectError, requests.ConnectionError, aiohttp.ClientConnectorError)):
        WAYS[way](f"{no_collector}/v1/messages", REQUEST)
    assert delivered() == []


def test_a_client_made_before_is_seen_and_a_second_call_replaces_the_settings(provider, delivered):
    client = anthropic_client(provider.url)
    for project in ("first", "second"):
        cacheblame.instrument(project=project)
        messages(client)
    assert [snapshot.project for snapshot in delivered()] == ["first", "second"]


def test_a_library_that_has_changed_is_named(delivered, scripted_collector, monkeypatch, caplog):
    changed = types.ModuleType("httpx")
    changed.__version__, changed.Client, changed.AsyncClient = "9.0", type("Client", (), {}), None
    monkeypatch.setitem(sys.modules, "httpx", changed)
    patch_http_libraries()
    assert (delivered(), scripted_collector.drops) == ([], {"unsupported_sdk": 1})
    assert "httpx 9.0" in caplog.text


def test_it_imports_no_http_library_and_patches_one_that_comes_later(provider, delivered):
    script = f"""
import sys, cacheblame
cacheblame.instrument()
assert not {{"aiohttp", "requests", "botocore", "httpx"}} & set(sys.modules)
import requests
assert type(requests.__spec__.loader).__name__ == "SourceFileLoader"
requests.post("{provider.url}/v1/messages", json={REQUEST})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(delivered()) == 1


def test_the_hook_loads_with_the_standard_library_alone():
    source = Path(cacheblame.__file__).parents[1]
    script = f"import sys; sys.path.append({str(source)!r}); import cacheblame.hooks, cacheblame.transport.spool"
    subprocess.run([sys.executable, "-I", "-S", "-c", script], check=True)
