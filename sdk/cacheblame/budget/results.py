"""Finds the tool calls and results in an Anthropic, OpenAI Chat or Responses message list."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from cacheblame.parsing.values import Json
from cacheblame.providers.openai_common import MARKER_FIELDS

_TEXT_TYPES = ("text", "input_text")


class ToolCall(NamedTuple):
    id: str
    tool: str
    arguments: Any


@dataclass(slots=True)
class Result:
    holder: Json  # the block or message, which `replace` edits
    field: str
    location: str
    call: ToolCall
    key: str = ""  # names it in the state

    @property
    def size(self) -> int:
        return sum(map(len, self._texts()))

    @property
    def text(self) -> str:
        return "\n".join(self._texts())

    @property
    def is_empty(self) -> bool:
        content = self.holder.get(self.field) or ""
        only_text = isinstance(content, str) or (isinstance(content, list) and all(map(_is_text, content)))
        return only_text and not self.text.strip()

    def replace(self, note: str) -> None:
        """The note takes the place of the text, and its cache marker. Images stay as they are."""
        content = self.holder.get(self.field)
        if not content or not isinstance(content, list):
            self.holder[self.field] = note
            return
        first, *others = filter(_is_text, content)
        first |= {name: part[name] for part in others for name in MARKER_FIELDS if name in part} | {"text": note}
        self.holder[self.field] = [part for part in content if part is first or not _is_text(part)]

    def _texts(self) -> list[str]:
        content = self.holder.get(self.field)
        if isinstance(content, list):
            return [part["text"] for part in content if _is_text(part)]
        return [content] if isinstance(content, str) else []


def turns_of(messages: list[Json], earlier: list[Json]) -> list[list[Result]]:
    """The results between one model turn and the next, which the API takes as one message."""
    calls = {call.id: call for message in earlier for call in calls_in(message)}
    turns: list[list[Result]] = [[]]
    repeats = Counter[str]()
    for index, message in enumerate(messages):
        if not isinstance(message, dict):
            raise TypeError(f"messages[{index}] is a {type(message).__name__}, not a message")
        calls |= {call.id: call for call in calls_in(message)}
        if _is_from_model(message):
            turns.append([])
        for holder, field, location, call_id in _results_in(message, index):
            result = Result(
                holder, field, location, calls.get(call_id) or ToolCall(call_id, holder.get("name") or "", "")
            )
            # Some servers repeat ids, so an id alone does not name a result.
            repeats[call_id] += 1
            result.key = xxh3_64_hexdigest(f"{call_id}\n{repeats[call_id]}\n{result.text}".encode(errors="replace"))
            turns[-1].append(result)
    return [turn for turn in turns if turn]


def calls_in(message: Json) -> Iterator[ToolCall]:
    if str(message.get("type")).endswith("_call"):
        arguments = [message.get(name) for name in ("arguments", "input", "action")]
        yield ToolCall(message.get("call_id") or "", message.get("name") or message["type"], arguments)
    for call in message.get("tool_calls") or ():
        details = call.get("function") or call.get("custom") or {}
        yield ToolCall(call.get("id") or "", details.get("name") or "", details)
    for block in _blocks(message):
        if block.get("type") == "tool_use":
            yield ToolCall(block.get("id") or "", block.get("name") or "", block.get("input"))


def _results_in(message: Json, index: int) -> Iterator[tuple[Json, str, str, str]]:
    if message.get("role") in ("tool", "function"):
        yield message, "content", f"messages[{index}]", message.get("tool_call_id") or ""
    elif str(message.get("type")).endswith("_call_output") and isinstance(message.get("output"), str | list):
        yield message, "output", f"input[{index}]", message.get("call_id") or message.get("id") or ""
    for number, block in enumerate(_blocks(message)):
        if block.get("type") == "tool_result":
            yield block, "content", f"messages[{index}].content[{number}]", block.get("tool_use_id") or ""


def _is_from_model(message: Json) -> bool:
    return message.get("role") == "assistant" or str(message.get("type")).endswith(("_call", "reasoning"))


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return content if isinstance(content, list) and all(isinstance(block, dict) for block in content) else []


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in _TEXT_TYPES and isinstance(part.get("text"), str)
