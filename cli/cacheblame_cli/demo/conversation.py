"""A simulated agent's conversation, recorded as the calls that it makes."""

import json
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from cacheblame_cli.demo import shop
from cacheblame_cli.demo.rendering import Json


class SimulatedCall(NamedTuple):
    time_seconds: float
    request: Json
    reply: list[Json] | Json  # as `Provider.answer` takes it
    tags: dict[str, str]
    compacted: bool = False


@dataclass
class SimulatedChat:
    """In the form of Anthropic's Messages API. `settings` is the request without its messages."""

    random: Random
    now_seconds: float
    tags: dict[str, str]
    settings: Json
    messages: list[Json] = field(default_factory=list)
    calls: list[SimulatedCall] = field(default_factory=list)

    def wait(self, least_seconds: float, most_seconds: float) -> None:
        self.now_seconds += self.random.uniform(least_seconds, most_seconds)

    def user_says(self, text: str) -> None:
        self.messages.append({"role": "user", "content": text})

    def model_says(self, text: str) -> None:
        self._call([{"type": "text", "text": text}])

    def call_tool(self, tool: str, *results: str) -> None:
        """The model calls a tool, once for each result."""
        ids = [f"toolu_{self.random.getrandbits(80):020x}" for _ in results]
        arguments = shop.arguments(tool, self.random.choice(shop.SERVICES))
        self._call([{"type": "tool_use", "id": call, "name": tool, "input": arguments} for call in ids])
        answers = zip(ids, results, strict=True)
        blocks = [{"type": "tool_result", "tool_use_id": call, "content": result} for call, result in answers]
        self.messages.append({"role": "user", "content": blocks})

    def side_request(self, source: str, question: str, answer: str, settings: Json) -> None:
        """A side request on the latest call, which the conversation does not continue."""
        parent = self.calls[-1].request
        request = parent | settings | {"messages": [*parent["messages"], {"role": "user", "content": question}]}
        reply = [{"type": "text", "text": answer}]
        self.calls.append(SimulatedCall(self.now_seconds, request, reply, self.tags | {"source": source}))
        self.wait(2, 3)

    def sample_text(self, least: int, most: int) -> str:
        return shop.tool_output(self.random, self.random.randint(least, most))

    def _call(self, reply: list[Json]) -> None:
        self._record(reply)
        self.messages.append({"role": "assistant", "content": reply})

    def _record(self, reply: list[Json] | Json) -> None:
        self.calls.append(
            SimulatedCall(self.now_seconds, {"messages": [*self.messages], **self.settings}, reply, self.tags)
        )
        self.wait(5, 12)


class OpenAIChat(SimulatedChat):
    """In the form of OpenAI's Chat Completions API."""

    def model_says(self, text: str) -> None:
        self._chat({"role": "assistant", "content": text})

    def call_tool(self, tool: str, *results: str) -> None:
        ids = [f"call_{self.random.getrandbits(80):020x}" for _ in results]
        function = {"name": tool, "arguments": json.dumps(shop.arguments(tool, self.random.choice(shop.SERVICES)))}
        calls = [{"id": call, "type": "function", "function": function} for call in ids]
        self._chat({"role": "assistant", "content": None, "tool_calls": calls})
        answers = zip(ids, results, strict=True)
        self.messages += [{"role": "tool", "tool_call_id": call, "content": result} for call, result in answers]

    def _chat(self, reply: Json) -> None:
        self._record(reply)
        self.messages.append(reply)
