"""Where the hook says that a call comes from."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import anthropic
import pytest

import cacheblame
from cacheblame.capture.project import project_path
from cacheblame.model.call_site import call_site_of
from cacheblame.parsing.reader import Reader
from tests.support.sdks import CLAUDE, KEY, anthropic_client, messages

REQUEST = {"model": CLAUDE, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def seen():
    """The snapshots of the calls that watched clients make, with their texts."""
    from cacheblame.hooks import observe

    snapshots = []
    with observe(lambda exchange: snapshots.append(Reader("none").read(exchange))):
        yield snapshots


def next_line():
    return sys._getframe(1).f_lineno + 1


def innermost(snapshot):
    frame = call_site_of(snapshot).frames[0]
    assert frame.path == "tests/hooks/test_origin.py"
    return frame.line


def test_only_the_applications_frames_are_recorded(provider, seen):
    line = next_line()
    messages(cacheblame.watch(anthropic_client(provider.url)))

    site = call_site_of(seen[0])
    frames = [frame for frame in site.frames if frame.path != "<string>"]  # xdist starts its workers with `python -c`
    assert [(frame.path, frame.function) for frame in frames] == [
        ("tests/support/sdks.py", "messages"),
        ("tests/hooks/test_origin.py", "test_only_the_applications_frames_are_recorded"),
    ]
    assert site.frames[1].line == line
    assert site.libraries[-1] == "anthropic"


def test_two_lines_of_one_function_are_one_source(provider, seen):
    client = cacheblame.watch(anthropic_client(provider.url))
    client.messages.create(**REQUEST)
    client.messages.create(**REQUEST)
    assert seen[0].tags == seen[1].tags
    assert innermost(seen[0]) + 1 == innermost(seen[1])


def test_work_that_is_handed_to_a_thread_keeps_each_callers_line(provider, seen):
    call = partial(cacheblame.watch(anthropic_client(provider.url)).messages.create, **REQUEST)
    with ThreadPoolExecutor(1) as pool:
        line = next_line()
        pool.submit(call).result()
        pool.submit(call).result()
    thread = threading.Thread(target=call)
    thread.start()
    thread.join()
    assert list(map(innermost, seen)) == [line, line + 1, line + 3]


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_concurrent_tasks_each_keep_the_line_that_started_them(loop, provider, seen):
    client = cacheblame.watch(anthropic.AsyncAnthropic(base_url=provider.url, api_key=KEY))
    blocking = cacheblame.watch(anthropic_client(provider.url))

    async def triage():
        return await asyncio.create_task(client.messages.create(**REQUEST))

    async def summarise():
        return await asyncio.to_thread(blocking.messages.create, **REQUEST)

    async def serve():
        async with client:
            return await asyncio.gather(*(handler() for handler in (triage, summarise) * 3))

    replies = pytest.importorskip(loop).run(serve())
    sources = {snapshot.id: snapshot.tags["source"].rpartition(".")[2] for snapshot in seen}
    assert [sources[reply.id] for reply in replies] == ["triage", "summarise"] * 3


def test_a_frameworks_agent_and_session_become_tags_unless_they_are_declared(provider, seen):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = cacheblame.watch(anthropic.AsyncAnthropic(base_url=provider.url, api_key=KEY))
    agent = Agent(AnthropicModel(CLAUDE, provider=AnthropicProvider(anthropic_client=client)), name="refunds")

    async def talk():
        line = next_line()
        await agent.run("Hi", conversation_id="ticket-7")
        with cacheblame.context(agent="mine"):
            await agent.run("Hi")
        return line

    assert asyncio.run(talk()) == innermost(seen[0])
    assert (seen[0].tags["agent"], seen[0].tags["conversation"]) == ("refunds", "ticket-7")
    assert seen[1].tags["agent"] == "mine"
    assert "pydantic_ai" in call_site_of(seen[0]).libraries


def test_a_call_inside_a_span_has_its_trace_id(provider, seen):
    from opentelemetry.sdk.trace import TracerProvider

    client = cacheblame.watch(anthropic_client(provider.url))
    with TracerProvider().get_tracer("shop").start_as_current_span("checkout") as span:
        messages(client)
    messages(client)
    assert [snapshot.trace_id for snapshot in seen] == [f"{span.get_span_context().trace_id:032x}", ""]


def install(folder, package, *, from_folder=False):
    info = folder / f"{package}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "RECORD").write_text(f"{package}/core.py,,\n")
    if from_folder:
        (info / "direct_url.json").write_text('{"url": "file:///build", "dir_info": {}}')


@pytest.mark.parametrize(
    ("module", "file", "expected"),
    [
        ("shop.agent", "repo/services/src/shop/agent.py", "services/src/shop/agent.py"),
        ("openai.helpers", "repo/openai/helpers.py", "openai/helpers.py"),  # a library's name makes no library
        ("anything.core", "repo/.venv/lib/site-packages/anything/core.py", None),
        ("shop.core", "repo/.venv/lib/site-packages/shop/core.py", "shop/core.py"),
        ("__main__", "repo/.venv/bin/uvicorn", None),
        ("shop.agent", "image/src/shop/agent.py", "src/shop/agent.py"),
        ("__main__", "repo/../tools/drive.py", "drive.py"),
        ("handler", "task/handler.py", "handler.py"),
        ("strands.core", "task/strands/core.py", None),
        ("json.encoder", json.encoder.__file__, None),
    ],
)
def test_application_and_library_are_told_apart_by_where_they_are_installed(module, file, expected, tmp_path):
    (tmp_path / "repo/.git").mkdir(parents=True)
    install(tmp_path / "repo/.venv/lib/site-packages", "shop", from_folder=True)
    install(tmp_path / "task", "strands")
    (tmp_path / "image").mkdir()
    (tmp_path / "image/pyproject.toml").touch()
    assert project_path(module, str(tmp_path / file)) == expected


APPLICATION = """
import sys, threading, cacheblame, httpx2
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print(threading.current_thread().name))
cacheblame.instrument()
for _ in range(3):
    httpx2.post(sys.argv[1], json={"model": "m", "messages": [{"role": "user", "content": "Hi"}]}, verify=False)
"""


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, None),
        ({"RENDER_GIT_COMMIT": "ABCDEF1"}, "abcdef1"),
        ({"GIT_SHA": "abcdef1", "CACHEBLAME_RELEASE": "2"}, "2"),
    ],
)
def test_the_release_defaults_to_the_commit(variables, expected, provider, scripted_collector, repository, tmp_path):
    commit = repository.commit({"app/main.py": APPLICATION})
    environment = {"PATH": os.environ["PATH"], "CACHEBLAME_URL": scripted_collector.url, **variables}
    command = [sys.executable, repository.root / "app/main.py", f"{provider.url}/v1/messages"]
    done = subprocess.run(
        command, env=environment, cwd=Path(tmp_path.anchor), capture_output=True, text=True, check=True
    )

    assert [snapshot.tags["release"] for snapshot in scripted_collector.snapshots] == [expected or commit] * 3
    assert done.stdout.split() == ([] if expected else ["cacheblame-reader"])  # git runs once, on that thread
    sent = b"".join(post.body for post in scripted_collector.posts)
    assert sent.count(b"app/main.py") == 1
    assert str(tmp_path).encode() not in sent
