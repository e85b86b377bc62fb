"""The agent workload of the benchmarks: healthy, append-only conversations.

There are 30 tools (45 KB) and a 15 KB system prompt. Each turn adds 5 KB of Python's standard library, so
over 50 turns a request grows from 61 to 309 KB. Turn 28 is about 200 KB.
"""

import sysconfig
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random

from cacheblame.model.exchange import Exchange
from cacheblame_cli.demo.provider import Provider
from cacheblame_cli.demo.rendering import Json

MODEL = "claude-sonnet-4-6"
START_SECONDS = 1_798_761_600.0  # 2027-01-01T00:00:00Z

_TURN_SECONDS = 10.0
_RESULT_LENGTH = 4_550
_HEAD_LENGTH = 60_000  # of the text that tools and system prompt take


def agent_request(turn: int = 28, *, conversation: int = 0, seed: int = 0) -> Json:
    """The request of one turn, counted from 1."""
    return next(islice(agent_turns(turn, conversation=conversation, seed=seed), turn - 1, None))[0]


def agent_turns(turns: int = 50, *, conversation: int = 0, seed: int = 0) -> Iterator[tuple[Json, list[Json]]]:
    """Each Anthropic request of one conversation, with the content of its reply."""
    random = Random(f"{seed} {conversation}")
    text = library_source()
    offset = random.randrange(len(text))
    marker = {"cache_control": {"type": "ephemeral"}}
    system = [{"type": "text", "text": text[45_000:_HEAD_LENGTH], **marker}]
    tools = [_tool(number, text[number * 1_500 :][:1_165]) for number in range(30)]
    history: list[Json] = []
    task = f"Task {seed}-{conversation}: review this code.\n{text[offset : offset + 700]}"
    block: Json = {"type": "text", "text": task}
    for turn in range(turns):
        call = f"toolu_{random.getrandbits(96):024x}"
        arguments = {"path": f"lib/part_{offset}.py", "limit": 120}
        reply: list[Json] = [
            {"type": "text", "text": f"Step {turn + 1}: I will read on from character {offset}."},
            {"type": "tool_use", "id": call, "name": tools[turn % len(tools)]["name"], "input": arguments},
        ]
        messages = [*history, {"role": "user", "content": [block | marker]}]
        yield {"max_tokens": 8_192, "messages": messages, "model": MODEL, "system": system, "tools": tools}, reply
        history += [{"role": "user", "content": [block]}, {"role": "assistant", "content": reply}]
        offset = _HEAD_LENGTH + (offset - _HEAD_LENGTH + _RESULT_LENGTH) % (len(text) - _HEAD_LENGTH - _RESULT_LENGTH)
        block = {"type": "tool_result", "tool_use_id": call, "content": text[offset : offset + _RESULT_LENGTH]}


def agent_exchanges(
    conversations: int = 1, turns: int = 50, *, seed: int = 0, at_once: int = 10, start_seconds: float = START_SECONDS
) -> Iterator[Exchange]:
    """The conversations in order of time, `at_once` of them interleaved, with usage from the simulated cache."""
    provider = Provider(seed)
    for first in range(0, conversations, at_once):
        numbers = range(first, min(first + at_once, conversations))
        running = [agent_turns(turns, conversation=number, seed=seed) for number in numbers]
        for turn, steps in enumerate(zip(*running, strict=True)):
            started = start_seconds + (first // at_once * turns + turn) * _TURN_SECONDS
            for number, (request, reply) in zip(numbers, steps, strict=True):
                tags = {"conversation": f"agent-{seed}-{number}", "source": "agent"}
                yield provider.answer(request, reply, started + (number - first) * _TURN_SECONDS / at_once, tags)


def _tool(number: int, description: str) -> Json:
    properties = {
        "path": {"type": "string", "description": f"The file that tool {number} works on, from the project's root."},
        "limit": {"type": "integer", "description": "The most lines to return.", "minimum": 1},
    }
    schema = {"type": "object", "properties": properties, "required": ["path"]}
    return {"name": f"tool_{number:02}", "description": description, "input_schema": schema}


@cache
def library_source() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    return "".join(path.read_text(encoding="ascii", errors="ignore") for path in files)
