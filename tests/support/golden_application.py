"""A small application whose model calls, and the provider's answers, are the same on every run.

It uses only released names, so any version of the hook can run it. tests/transport/released_posts.jsonl is what
version 0.1.0 sent for it. Never record that file again: add a new one when another version is released.
"""

import json
from itertools import count
from tempfile import TemporaryDirectory

import anthropic
import httpx2
import openai

import cacheblame
from cacheblame.budget import Budget, Limits

RULES = "You answer for a bicycle shop.\nQuote prices in euros. Réponds en français si on te le demande.\n"
TOOL = {"name": "stock", "description": "Counts a part.", "input_schema": {"type": "object", "properties": {}}}
MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]}
RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "4 tyres. " * 400}]}


def run(url):
    numbers = count(1)

    def answer(request):
        number, model = next(numbers), json.loads(request.content)["model"]
        if request.url.path.endswith("/messages"):
            read = 9_000 if number == 2 else 0
            usage = {"input_tokens": 5, "cache_read_input_tokens": read, "cache_creation_input_tokens": 9_100 - read}
            body = {"type": "message", "content": [], "usage": usage | {"output_tokens": 7}}
        elif request.url.path.endswith("/responses"):
            usage = {"input_tokens": 40, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 7}
            body = {"object": "response", "output": [], "usage": usage}
        else:
            usage = {"prompt_tokens": 40, "prompt_tokens_details": {"cached_tokens": 0}, "completion_tokens": 7}
            body = {"object": "chat.completion", "choices": [], "usage": usage}
        headers = {"request-id": f"req_{number}"}
        return httpx2.Response(200, json={"id": f"reply_{number}", "model": model, **body}, headers=headers)

    def watched(sdk, content):
        transport = httpx2.Client(transport=httpx2.MockTransport(answer))
        client = sdk(api_key="dummy", base_url="http://127.0.0.1:9/v1", http_client=transport)
        return cacheblame.watch(client, url=url, project="shop", environment="test", release="1.0", content=content)

    _converse_with_claude(watched(anthropic.Anthropic, "prompts"))
    assert cacheblame.flush(30)
    chat = [{"role": "system", "content": RULES}, {"role": "user", "content": "Do you sell bells?"}]
    watched(openai.OpenAI, "all").chat.completions.create(model="gpt-5", messages=chat, prompt_cache_key="tenant-1")
    assert cacheblame.flush(30)
    watched(openai.OpenAI, "none").responses.create(model="gpt-5", instructions=RULES, input="And lights?")
    assert cacheblame.flush(30)


def _converse_with_claude(client):
    def ask(system, messages):
        blocks = [{"type": "text", "text": system, **MARKER}]
        client.messages.create(model="claude-sonnet-4-6", max_tokens=99, tools=[TOOL], system=blocks, messages=messages)

    history = [{"role": "user", "content": "How many tyres are left?"}]
    with cacheblame.context(conversation="ticket-1", tenant="north", overage=False), TemporaryDirectory() as folder:
        ask(RULES, history)
        ask(RULES, [*history, CALL, RESULT])
        ask(f"It is noon.\n{RULES}", [*history, CALL, RESULT])
        cacheblame.notify_compaction("autocompact")
        ask(f"It is noon.\n{RULES}", [{"role": "user", "content": "In short: four tyres are left."}])
        Budget(folder, limits=Limits(tool_result=3_000)).apply([*history, CALL, RESULT], None)
