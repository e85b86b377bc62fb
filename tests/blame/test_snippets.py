"""The code to paste, run with the real library against the stub. tests/frameworks has the heavier libraries."""

from types import SimpleNamespace

import pytest

import cacheblame
from cacheblame.hooks import observe
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.reader import Reader
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from cacheblame_detector.fixes.edits import edit_for_recommendation
from cacheblame_detector.fixes.snippets import Edit, snippet_for
from tests.support import snippet_runner
from tests.support.snippet_checks import BEDROCK_CLAUDE, CLAUDE, GPT, SnippetChecks, briefs_of


def recorded(work):
    exchanges = []
    with observe(exchanges.append, unwatched=True):
        work()
    return list(map(Reader("all").read, exchanges))


@pytest.fixture
def checks(provider):
    return lambda *stack: SnippetChecks(*stack, lambda jobs: recorded(lambda: snippet_runner.run(jobs, provider.url)))


@pytest.mark.parametrize(
    "stack",
    [
        ("sdk", "anthropic", CLAUDE),
        ("boto3", "anthropic", BEDROCK_CLAUDE),
        ("sdk", "bedrock-converse", BEDROCK_CLAUDE),
        ("sdk", "openai-chat", GPT),
        ("sdk", "openai-responses", GPT),
        ("langchain", "anthropic", CLAUDE),
        ("pydantic-ai", "anthropic", CLAUDE),
        ("pydantic-ai", "bedrock-converse", BEDROCK_CLAUDE),
        ("pydantic-ai", "openai-responses", GPT),
    ],
    ids=" ".join,
)
def test_snippets_send_the_planned_markers_and_remove_the_findings(stack, checks):
    checks(*stack).check_all()


def test_snippets_for_claude_behind_a_chat_gateway(checks, provider, monkeypatch):
    usage = provider.cache.usage

    def as_claude_bills(request, now, **options):
        system, *messages = request["messages"]
        counts = usage(request | {"system": system["content"], "messages": messages}, now)
        read, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
        details = {"cached_tokens": read, "cache_write_tokens": written}
        return {
            "prompt_tokens": counts["input_tokens"] + read + written,
            "prompt_tokens_details": details,
            "completion_tokens": 7,
        }

    monkeypatch.setattr(provider.cache, "usage", as_claude_bills)
    checks("sdk", "openai-chat", f"anthropic/{CLAUDE}").check_all()


@pytest.mark.parametrize("stack", ["sdk", "pydantic-ai"])
def test_openai_snippets_ask_for_the_longer_lifetime(stack, checks, provider):
    newer, older = checks(stack, "openai-responses", GPT), checks(stack, "openai-responses", "gpt-5.2")
    newer.run({"long": {"call": newer.code(Edit("call", {"newest": 43_200}))}})
    assert provider.requests[-1].json["prompt_cache_options"]["ttl"] == "12h"
    advice = SimpleNamespace(markers=(), change="longer_lifetime", model="gpt-5.2", api="openai-responses")
    older.run({"long": {"call": older.code(edit_for_recommendation(advice, "expired", ""))}})
    assert provider.requests[-1].json["prompt_cache_retention"] == "24h"


@pytest.mark.parametrize(("api", "model"), [("anthropic", CLAUDE), ("openai-chat", GPT), ("openai-responses", GPT)])
def test_the_snippet_for_a_side_requests_effort_removes_the_finding(api, model, provider):
    client = snippet_runner.client_for(api, provider.url)
    field, create, effort = {
        "anthropic": lambda: ("messages", client.messages.create, lambda level: {"output_config": {"effort": level}}),
        "openai-chat": lambda: ("messages", client.chat.completions.create, lambda level: {"reasoning_effort": level}),
        "openai-responses": lambda: ("input", client.responses.create, lambda level: {"reasoning": {"effort": level}}),
    }[api]()
    parent = {"model": model, field: [{"role": "user", "content": snippet_runner.RULES}], **effort("high")}
    parent |= {"max_tokens": 99, "cache_control": {"type": "ephemeral"}} if api == "anthropic" else {}
    added = [{"role": "assistant", "content": provider.text}, {"role": "user", "content": "Suggest a title."}]
    side = parent | {field: parent[field] + added} | effort("low")

    before = recorded(lambda: (create(**parent), create(**side)))
    briefs = briefs_of(before)
    code = briefs.brief(*briefs.incidents).snippet.code
    names = {"client": client, "cacheblame": cacheblame, "parent_request": parent, "new_messages": added}
    provider.reset()
    after = recorded(lambda: (create(**parent), exec(code, names)))
    assert (analyze(after, Detector()).findings, after[1].usage.cache_read_tokens > 0) == ([], True)


def test_no_code_is_offered_for_a_framework_that_hides_the_call():
    request = Snapshot(id="", time_us=0, usage=Usage(), api="anthropic", model=CLAUDE)
    assert snippet_for(Edit("call", {"system": 300}), request, ["anthropic", "litellm", "crewai"]) is None
