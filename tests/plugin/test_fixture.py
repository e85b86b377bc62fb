"""A sample project's tests, run with the installed plugin."""

from textwrap import dedent

# Imported before pytester starts, these are not unloaded after each of its runs.
import anthropic.resources  # noqa: F401
import openai.resources  # noqa: F401
import pytest
import requests  # noqa: F401

import cacheblame.budget  # noqa: F401
import cacheblame_cli.prediction  # noqa: F401

APPLICATION = """
    from datetime import datetime, timedelta
    from itertools import count

    import anthropic
    import httpx2

    TICKS = count()
    MARK = {"cache_control": {"type": "ephemeral"}}
    RULES = {"type": "text", "text": "You answer questions about orders.\\nBe brief."}

    def clock():
        now = datetime(2027, 1, 2, 10) + timedelta(seconds=next(TICKS))
        return {"type": "text", "text": f"The time is {now}."}

    def mock(request):
        reply = {"id": "msg_mock", "type": "message", "role": "assistant", "model": "mock", "stop_reason": "end_turn"}
        usage = {"input_tokens": 0, "output_tokens": 0}
        return httpx2.Response(200, json=reply | {"content": [{"type": "text", "text": "Soon."}], "usage": usage})

    def connect():
        http = httpx2.Client(transport=httpx2.MockTransport(mock))
        return anthropic.Anthropic(base_url="http://127.0.0.1:9", api_key="dummy", http_client=http)

    def chat(system, client=None, **settings):
        client, messages = client or connect(), []
        for question in ("Where is my order?", "When will it come?", "Thank you."):
            messages.append({"role": "user", "content": question})
            request = {"model": "claude-sonnet-4-6", "max_tokens": 99, "system": system(), "messages": [*messages]}
            messages.append({"role": "assistant", "content": client.messages.create(**request, **settings).content})
        return request | settings
"""


@pytest.fixture
def run(pytester):
    def run_tests(source):
        pytester.makepyfile(application=APPLICATION, test_sample="from application import *\n" + dedent(source))
        return pytester.runpytest_inprocess("-p", "no:schemathesis", "-p", "no:hypothesispytest")

    return run_tests


def test_a_clock_in_the_system_prompt_fails_the_test_with_that_line(run):
    result = run("""
        def test_chat(cache_check):
            chat(lambda: [RULES, clock() | MARK])
    """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        [
            "Prediction, from the requests alone: 2 of 3 requests would miss*",
            "system_changed (predicted)  request 2*",
            "-The time is 2027-01-02 10:00:00.",
            "+The time is 2027-01-02 10:00:01.",
        ]
    )


def test_it_passes_once_the_clock_moves_after_the_marker(run):
    run("""
        def test_chat(cache_check):
            chat(lambda: [RULES | MARK, clock()])
    """).assert_outcomes(passed=1)


def test_a_side_request_fails_with_another_effort_or_model_and_passes_as_a_fork(run):
    result = run("""
        import cacheblame, pytest

        @pytest.mark.parametrize("change", [{}, {"output_config": {"effort": "low"}}, {"model": "claude-haiku-4-5"}])
        def test_title(cache_check, change):
            parent = chat(lambda: [RULES], **MARK)
            side = cacheblame.fork(parent, [{"role": "user", "content": "Suggest a title."}], cache_tail=False)
            connect().messages.create(**side | change)
    """)
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["settings_changed (predicted)*", "+*low*", "model_changed (predicted)*"])


def test_a_test_that_makes_no_request_fails(run):
    result = run("def test_nothing(cache_check): pass")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["cache_check saw no successful model call*"])


def test_a_tests_own_failure_is_the_one_reported(run):
    result = run("def test_broken(cache_check): assert 1 == 2")
    result.assert_outcomes(failed=1)
    result.stdout.no_fnmatch_line("*saw no successful*")


def test_a_cause_can_be_allowed_and_a_compaction_announced(run):
    run("""
        import cacheblame, pytest

        def test_allowed(cache_check):
            cache_check.allow("system_changed")
            chat(lambda: [clock() | MARK])
            assert [finding.cause for finding in cache_check.findings()] == ["system_changed"] * 2
            with pytest.raises(ValueError, match="No such cause: clock"):
                cache_check.allow("clock")

        def test_compacted(cache_check):
            request = chat(lambda: [RULES], **MARK)
            cacheblame.notify_compaction("snip")
            request["messages"][0] = {"role": "user", "content": "(Snipped.)"}
            connect().messages.create(**request)
    """).assert_outcomes(passed=2)


def test_a_watched_client_is_seen_once_and_sends_nothing_to_its_collector(run, provider):
    result = run(f"""
        import cacheblame

        CLIENT = cacheblame.watch(connect(), url={provider.url!r})

        def test_chat(cache_check, tmp_path):
            chat(lambda: [clock() | MARK], CLIENT)
            cacheblame.budget.Budget(tmp_path).apply([{{"role": "tool", "content": ""}}], None)
            cacheblame.flush()
    """)
    result.stdout.fnmatch_lines(["Prediction*2 of 3 requests*"])
    assert not provider.requests


def test_async_streamed_openai_calls_to_a_mock_server_are_seen(run, provider):
    result = run(f"""
        import asyncio, openai

        async def talk():
            async with openai.AsyncOpenAI(base_url="{provider.url}/v1", api_key="dummy") as client:
                turns = [{{"role": "user", "content": "Hello"}}]
                for _ in range(2):
                    system = {{"role": "system", "content": clock()["text"]}}
                    stream = await client.chat.completions.create(model="gpt-5", messages=[system, *turns], stream=True)
                    await anext(aiter(stream))
                    turns += [{{"role": "assistant", "content": "Yes?"}}, {{"role": "user", "content": "Go on."}}]

        def test_chat(cache_check):
            asyncio.run(talk())
    """)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["Prediction*1 of 2 requests*", "+The time is*"])


def test_a_run_that_does_not_use_the_fixture_loads_only_the_plugin(pytester):
    pytester.makepyfile("""
        import sys

        def test_modules():
            loaded = {name for name in sys.modules if name.startswith("cacheblame")}
            assert loaded == {"cacheblame_cli", "cacheblame_cli.pytest_plugin"}
    """)
    pytester.runpytest_subprocess("--disable-plugin-autoload", "-p", "cacheblame").assert_outcomes(passed=1)


def test_it_sees_the_other_http_libraries_and_stops_when_the_test_ends(run, provider, delivered):
    run(f"""
        import requests

        def ask():
            messages = [{{"role": "user", "content": "Hi"}}]
            request = {{"model": "claude-sonnet-4-6", "system": [RULES, clock() | MARK], "messages": messages}}
            requests.post("{provider.url}/v1/messages", json=request).raise_for_status()

        def test_with(cache_check):
            ask()
            ask()
            assert [finding.cause for finding in cache_check.findings()] == ["system_changed"]
            cache_check.allow("system_changed")

        def test_without():
            ask()
    """).assert_outcomes(passed=2)
    assert delivered() == []
