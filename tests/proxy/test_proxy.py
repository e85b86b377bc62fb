import gzip
import json
import re
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import anthropic
import httpx2
import pytest
import trustme
from click.testing import CliRunner

from cacheblame_cli.main import main
from cacheblame_cli.proxy.upstream import Upstreams
from tests.support.proxy import running_proxy
from tests.support.sdks import CLAUDE, KEY, anthropic_client, chat, messages, messages_request, openai_client
from tests.support.servers import Handler, Server, unserved_socket
from tests.support.stub import Provider

REQUEST = {"model": CLAUDE, **messages_request("Be brief.", ["Hi"])}


@pytest.fixture(scope="module")
def running(no_collector):
    """A proxy whose collector is down."""
    with Provider() as provider, running_proxy(f"{provider.url}/base/", no_collector) as url:
        yield provider, url


@pytest.fixture
def upstream(running):
    provider = running[0]
    provider.requests.clear()
    yield provider
    provider.gzip = provider.cut_streams = False
    provider.flowing.set()


@pytest.fixture
def proxy(running, upstream):
    return running[1]


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=30)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("compressed", [False, True])
def test_bodies_and_headers_pass_unchanged(stream, compressed, proxy, upstream):
    body = json.dumps(REQUEST | {"system": "é " * 200_000, "stream": stream}, indent=1).encode()
    headers = [("Anthropic-Beta", "one"), ("anthropic-beta", "two"), ("Authorization", f"Bearer {KEY}")]
    upstream.gzip = compressed

    def exchange(url):
        upstream.reset()
        with httpx2.stream("POST", f"{url}/v1/messages?beta=true", content=body, headers=headers) as response:
            answer = response.status_code, response.headers.multi_items(), b"".join(response.iter_raw())
        received = upstream.requests.pop()
        return answer, received.path, received.body, received.headers

    assert exchange(proxy) == exchange(f"{upstream.url}/base")


def test_one_connection_carries_errors_other_methods_and_streams(proxy, upstream):
    upstream.failures.append(429)
    with httpx2.Client(base_url=proxy) as http:
        limited = http.post("/v1/messages", json=REQUEST)
        assert (limited.status_code, limited.headers["retry-after-ms"]) == (429, "1")
        assert http.head("/").status_code == 404
        assert "message_stop" in http.post("/v1/messages", json=REQUEST | {"stream": True}).text
        last = http.get("/v1/models")
        assert last.extensions["network_stream"] is limited.extensions["network_stream"]


def test_an_event_arrives_before_the_upstream_has_sent_the_next(proxy, upstream):
    upstream.flowing.clear()
    stream = messages(anthropic_client(proxy, timeout=30), stream=True)
    assert next(stream).type == "message_start"
    upstream.flowing.set()
    assert list(stream)[-1].type == "message_stop"


def test_a_stream_that_breaks_upstream_breaks_for_the_client(proxy, upstream):
    upstream.cut_streams = True
    with pytest.raises(anthropic.APIConnectionError):
        list(messages(anthropic_client(proxy), stream=True))


@pytest.mark.parametrize(
    ("head", "status"),
    [
        ("GET /v1/models HTTP/1.1\r\nHost: localhost:1", 200),
        ("GET /v1/models HTTP/1.1\r\nHost: rebound.test", 403),
        ("GET /v1/models HTTP/1.1\r\nHost: localhost\r\nOrigin: https://page.test", 403),
        ("GET /v1/models HTTP/1.1\r\nHost: localhost\r\nOrigin: null", 403),
        ("GET /v1/models HTTP/1.1\r\nHost: localhost\r\nSec-Fetch-Site: cross-site", 403),
        ("GET {upstream}/v1/models HTTP/1.1\r\nHost: localhost", 400),
        ("CONNECT {address} HTTP/1.1\r\nHost: localhost", 400),
        ("GET /%2e%2e/outside HTTP/1.1\r\nHost: localhost", 400),
        ("GET /v1/responses HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket", 426),
        ("GET /v1/models HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c", 200),
        ("GET /v1/models HTTP/1.0\r\nHost: localhost", 505),
        ("nonsense", 400),
    ],
)
def test_only_local_programs_reach_the_upstream_and_nothing_else(head, status, proxy, upstream):
    with connect(proxy) as connection:
        connection.sendall(f"{head}\r\n\r\n".format(upstream=upstream.url, address=upstream.url[7:]).encode())
        assert int(connection.recv(4096).split()[1]) == status
    assert len(upstream.requests) == (status == 200)


def test_a_request_sent_on_the_heels_of_another_is_checked_too(proxy, upstream):
    hosts = ["localhost", "localhost", "rebound.test"]
    with connect(proxy) as connection:
        connection.sendall("".join(f"GET /v1/models HTTP/1.1\r\nHost: {host}\r\n\r\n" for host in hosts).encode())
        answers = connection.makefile().read()
    assert (re.findall(r"HTTP/1.1 (\d+)", answers), len(upstream.requests)) == (["200", "200", "403"], 2)


def test_a_large_call_passes_whole(proxy, upstream):
    upstream.replies.append(text := "y" * 20_000_000)
    assert messages(anthropic_client(proxy), "x" * 20_000_000).content[0].text == text
    assert len(upstream.requests[0].json["system"]) == 20_000_000


def test_an_https_upstream_is_verified_and_reached_through_the_environments_proxy(no_collector, tmp_path, monkeypatch):
    class Tunnel(Handler):
        """Is both the proxy and, once the tunnel stands, the upstream behind it."""

        def do_CONNECT(self):  # noqa: N802
            tunnels.append((self.path, self.headers["Proxy-Authorization"]))
            self.start_reply(200, {})
            with suppress(OSError), tls.wrap_socket(self.connection, server_side=True) as secure:
                receive_until(secure, b"\r\n\r\n")
                secure.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    authority, tls, tunnels = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("provider.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Server(Tunnel) as tunnel:
        monkeypatch.setenv("https_proxy", tunnel.url.replace("//", "//me:word@"))
        for host, status in [("provider.test", 204), ("other.test", 502)]:
            with running_proxy(f"https://{host}", no_collector) as url:
                assert httpx2.get(url).status_code == status
    assert tunnels == [(f"{host}.test:443", "Basic bWU6d29yZA==") for host in ("provider", "other")]


def test_calls_are_reported_with_claude_codes_conversation_and_agent(provider, scripted_collector):
    headers = {"x-claude-code-session-id": "session-1", "x-claude-code-agent-id": "agent-2"}
    provider.gzip = True
    with running_proxy(provider.url, scripted_collector.url, "--project", "tools") as url:
        client = anthropic_client(url, default_headers=headers)
        messages(client, turns=["My dog is ill."])
        list(chat(openai_client(url), stream=True))
        client.models.list()
        provider.flowing.clear()
        with messages(client, stream=True) as abandoned:
            next(abandoned)

    plain, streamed, abandoned = sorted(scripted_collector.snapshots, key=lambda snapshot: snapshot.time_us)
    assert plain.tags == abandoned.tags == {"project": "tools", "conversation": "session-1", "agent": "agent-2"}
    assert (plain.host, plain.usage.output_tokens, streamed.usage.output_tokens) == (provider.url[7:], 7, 7)
    assert not any(secret in post.body for post in scripted_collector.posts for secret in (KEY.encode(), b"dog is"))


def test_a_chunked_compressed_request_is_relayed_as_it_comes_and_read(scripted_collector):
    body, answer = gzip.compress(json.dumps(REQUEST).encode()), b'{"id": "msg_1", "usage": {"input_tokens": 9}}'
    listener, upstream = unserved_socket(hanging=True)
    with listener, running_proxy(upstream, scripted_collector.url) as url, connect(url) as client:
        client.sendall(
            b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            b"Transfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\n"
        )
        with listener.accept()[0] as onward:
            onward.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            receive_until(client, b"Continue\r\n\r\n")
            for piece in (b"%x\r\n%b\r\n" % (len(body), body), b"0\r\n\r\n"):
                client.sendall(piece)
                receive_until(onward, piece)
            onward.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + answer)
        receive_until(client, answer)
        assert client.recv(1) == b""
    assert [(snapshot.id, snapshot.model) for snapshot in scripted_collector.snapshots] == [("msg_1", CLAUDE)]


def test_a_client_that_hangs_up_ends_its_call_and_an_upstream_that_is_down_is_a_502(no_collector):
    listener, upstream = unserved_socket(hanging=True)
    with running_proxy(upstream, no_collector) as url, listener:
        with connect(url) as client:
            client.sendall(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n")
            onward = listener.accept()[0]
            receive_until(onward, b"\r\n\r\n")
        with onward:
            assert onward.recv(1) == b""
        listener.shutdown(socket.SHUT_RDWR)
        with pytest.raises(anthropic.APIStatusError, match=f"502.*no answer from {upstream}"):
            messages(anthropic_client(url, max_retries=0), "x" * 1_000_000)


def receive_until(connection, ending):
    connection.settimeout(30)
    received = b""
    while not received.endswith(ending):
        more = connection.recv(4096)
        assert more
        received += more


def test_bad_options_are_explained(provider):
    for arguments, message in [
        (["--upstream", "api.provider.test"], "expected an http:// or https:// URL"),
        (["--upstream", provider.url, "--port", str(provider.server_port)], "the proxy's own address"),
        (["--upstream", "http://provider.test", "--port", str(provider.server_port)], "Cannot listen on port"),
    ]:
        result = CliRunner().invoke(main, ["proxy", *arguments])
        assert result.exit_code and message in result.output


def test_several_upstreams_share_a_connection_and_tag_headers_stay_with_the_proxy(provider, scripted_collector):
    tags = {"X-Cacheblame-Conversation": "caf%C3%A9", "x-cacheblame-source": "planner", "X-Cacheblame-Cost-Centre": "7"}
    with Provider() as other:
        second = ("--upstream", f"other={other.url}/base", "--source", "default")
        with running_proxy(f"first={provider.url}", scripted_collector.url, *second) as url, httpx2.Client() as http:
            for name, headers in [("first", tags), ("other", {}), ("first", {})]:
                http.post(f"{url}/{name}/v1/messages?a=b", json=REQUEST, headers=headers).raise_for_status()
            assert "first, other" in http.post(f"{url}/v1/messages", json=REQUEST).json()["error"]["message"]

    assert [each.path for each in (*provider.requests, *other.requests)] == [
        *["/v1/messages?a=b"] * 2,
        "/base/v1/messages?a=b",
    ]
    assert not any("cacheblame" in name.lower() for name, _ in provider.requests[0].headers)
    tagged, plain, _ = scripted_collector.snapshots
    assert tagged.tags.items() >= {"conversation": "café", "source": "planner", "cost_centre": "7"}.items()
    assert (plain.host, plain.tags["source"], "conversation" in plain.tags) == (other.url[7:], "default", False)


def test_an_attempt_counts_only_if_it_reached_its_upstream(provider, scripted_collector, no_collector):
    provider.unanswered = 1
    with running_proxy(provider.url, scripted_collector.url, "--upstream", f"down={no_collector}") as url:
        assert [httpx2.post(f"{url}{name}/v1/messages", json=REQUEST).status_code for name in ("", "/down")] == [
            502
        ] * 2
    assert [(snapshot.host, snapshot.unanswered) for snapshot in scripted_collector.snapshots] == [
        (provider.url[7:], True)
    ]


def test_anthropics_own_address_gets_the_version_that_vercels_sdk_leaves_out():
    upstreams = Upstreams.parse(["https://api.anthropic.com", "other=https://gateway.test"], 0)
    targets = [upstreams.route(target)[1] for target in ("/messages", "/v1/messages", "/other/messages")]
    assert targets == ["/v1/messages", "/v1/messages", "/messages"]
