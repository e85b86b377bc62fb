"""Traffic that changes its prompt on every request, in the ways that cost a store the most."""

from random import Random

from cacheblame.model.exchange import Exchange
from cacheblame_cli.demo.provider import Provider
from tests.support.agent_workload import MODEL, START_SECONDS, library_source

_MARKER = {"cache_control": {"type": "ephemeral"}}
_TURNS = 10  # of a conversation, unless the shape is about its length


def _exchanges(build, requests, *, at_once=10, turns=_TURNS, history=0) -> list[Exchange]:
    """`build(number, messages)` gives the parts of one request. A conversation starts with `history` messages."""
    provider, exchanges, text = Provider(0), [], library_source()
    for first in range(0, requests, at_once):
        for turn in range(turns):
            for conversation in range(first, first + at_once):
                if (number := len(exchanges)) == requests:
                    return exchanges
                messages = [_message(text, conversation, index) for index in range(history + 2 * turn + 1)]
                messages[-1]["content"][0] |= _MARKER
                request = {"model": MODEL, "max_tokens": 1_000, "messages": messages} | build(number, messages)
                reply = _message(text, conversation, len(messages))["content"]
                tags = {"conversation": f"chat-{conversation}"}
                exchanges.append(provider.answer(request, reply, START_SECONDS + number, tags))
    return exchanges


def _message(text, conversation, index):
    offset = (conversation * 7_919 + index * 613) % 500_000
    words = f"Message {index} of chat {conversation}.\n{text[offset : offset + 400]}"
    return {"role": ("user", "assistant")[index % 2], "content": [{"type": "text", "text": words}]}


def _system(text):
    return {"system": [{"type": "text", "text": text, **_MARKER}]}


def large_system_prompt(requests, *, broken):
    """100 KB, with a clock in its middle if it is broken."""
    text = library_source()[:100_000]

    def build(number, _):
        clock = f"{number // 3_600:02}:{number // 60 % 60:02}:{number % 60:02}" if broken else "noon"
        return _system(f"{text[:50_000]}\nThe time is {clock}.\n{text[50_000:]}")

    return _exchanges(build, requests)


def many_tools(requests, *, broken, tools=500):
    """In a new order each time if it is broken."""
    text, schema = library_source(), {"type": "object", "properties": {"path": {"type": "string"}}}
    listed = [{"name": f"tool_{n}", "description": text[n * 300 :][:300], "input_schema": schema} for n in range(tools)]

    def build(number, _):
        return {"tools": Random(number).sample(listed, tools) if broken else listed} | _system(text[:8_000])

    return _exchanges(build, requests)


def long_history(requests, *, broken, window=200):
    """Only the latest messages are sent if it is broken."""

    def build(_, messages):
        return _system(library_source()[:8_000]) | ({"messages": messages[-window - 1 :]} if broken else {})

    return _exchanges(build, requests, at_once=5, turns=100, history=window)
