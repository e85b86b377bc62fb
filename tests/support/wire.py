"""One short tool-using conversation in each wire format, and a way to read it."""

import json

from cacheblame.model.exchange import Exchange
from cacheblame.parsing.reader import Reader

ANTHROPIC = "https://api.anthropic.com/v1/messages"
CHAT = "https://api.openai.com/v1/chat/completions"
RESPONSES = "https://api.openai.com/v1/responses"
BEDROCK = "https://bedrock-runtime.eu-west-1.amazonaws.com/model/eu.anthropic.claude-sonnet-4-5-v1%3A0"
CONVERSE = f"{BEDROCK}/converse"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent"
INTERACTIONS = "https://generativelanguage.googleapis.com/v1beta/interactions"

MARK = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "object", "properties": {"number": {"type": "string"}, "depth": {"type": "integer"}}}
_TOOL = {"name": "find_order", "description": "Finds an order."}
_CALL = {"name": "find_order", "arguments": '{"number": "81"}'}
_INPUT = {"number": "81"}
_RULES, _QUESTION, _RESULT = "Be brief.", "Where is order 81?", "Shipped on Monday."

REQUESTS = {
    ANTHROPIC: {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100,
        "tools": [_TOOL | {"input_schema": SCHEMA}],
        "system": _RULES,
        "messages": [
            {"role": "user", "content": _QUESTION},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find_order", "input": _INPUT}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": _RESULT}]},
        ],
    },
    CHAT: {
        "model": "gpt-5",
        "max_completion_tokens": 100,
        "tools": [{"type": "function", "function": _TOOL | {"parameters": SCHEMA}}],
        "messages": [
            {"role": "developer", "content": _RULES},
            {"role": "user", "content": _QUESTION},
            {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": _CALL}]},
            {"role": "tool", "tool_call_id": "c1", "content": _RESULT},
        ],
    },
    RESPONSES: {
        "model": "gpt-5",
        "max_output_tokens": 100,
        "tools": [_TOOL | {"type": "function", "parameters": SCHEMA}],
        "instructions": _RULES,
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": _QUESTION}]},
            {"type": "function_call", "call_id": "c1"} | _CALL,
            {"type": "function_call_output", "call_id": "c1", "output": _RESULT},
        ],
    },
    CONVERSE: {
        "inferenceConfig": {"maxTokens": 100},
        "toolConfig": {"tools": [{"toolSpec": _TOOL | {"inputSchema": {"json": SCHEMA}}}]},
        "system": [{"text": _RULES}],
        "messages": [
            {"role": "user", "content": [{"text": _QUESTION}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1", "name": "find_order", "input": _INPUT}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": _RESULT}]}}]},
        ],
    },
    GEMINI: {
        "generationConfig": {"maxOutputTokens": 100},
        "tools": [{"functionDeclarations": [_TOOL | {"parameters": SCHEMA}]}],
        "systemInstruction": {"parts": [{"text": _RULES}]},
        "contents": [
            {"role": "user", "parts": [{"text": _QUESTION}]},
            {"role": "model", "parts": [{"functionCall": {"id": "c1", "name": "find_order", "args": _INPUT}}]},
            {"parts": [{"functionResponse": {"id": "c1", "name": "find_order", "response": {"result": _RESULT}}}]},
        ],
    },
    INTERACTIONS: {
        "model": "gemini-2.5-pro",
        "generation_config": {"max_output_tokens": 100},
        "tools": [_TOOL | {"type": "function", "parameters": SCHEMA}],
        "system_instruction": _RULES,
        "input": [
            {"type": "user_input", "content": [{"type": "text", "text": _QUESTION}]},
            {"type": "function_call", "id": "c1", "name": "find_order", "arguments": _INPUT},
            {"type": "function_result", "call_id": "c1", "result": _RESULT},
        ],
    },
}

# Each says 10 uncached tokens, 900 read and 7 of output; those that count writes, 90 written.
_ANTHROPIC_USAGE = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 90}
_DETAILS = {"cached_tokens": 900, "cache_write_tokens": 90}
_GEMINI_USAGE = {"promptTokenCount": 910, "cachedContentTokenCount": 900, "thoughtsTokenCount": 4}
_INTERACTION_USAGE = {"total_input_tokens": 910, "total_cached_tokens": 900, "total_output_tokens": 7}
ANSWERS = {
    ANTHROPIC: {"id": "r1", "type": "message", "content": [], "usage": _ANTHROPIC_USAGE | {"output_tokens": 7}},
    CHAT: {"id": "r1", "usage": {"prompt_tokens": 1000, "prompt_tokens_details": _DETAILS, "completion_tokens": 7}},
    RESPONSES: {"id": "r1", "usage": {"input_tokens": 1000, "input_tokens_details": _DETAILS, "output_tokens": 7}},
    CONVERSE: {
        "usage": {"inputTokens": 10, "cacheReadInputTokens": 900, "cacheWriteInputTokens": 90, "outputTokens": 7}
    },
    GEMINI: {
        "responseId": "r1",
        "candidates": [{"finishReason": "STOP"}],
        "usageMetadata": _GEMINI_USAGE | {"candidatesTokenCount": 3},
    },
    INTERACTIONS: {"id": "r1", "usage": _INTERACTION_USAGE},
}
EVENTS = {
    ANTHROPIC: [
        {"type": "message_start", "message": {"id": "r1", "usage": _ANTHROPIC_USAGE | {"output_tokens": 1}}},
        *[{"type": "content_block_delta", "delta": {"text": "On its way."}}] * 9,
        {"type": "message_delta", "usage": {"output_tokens": 7, "cache_read_input_tokens": None}},
        {"type": "message_stop"},
    ],
    CHAT: [*[{"id": "r1", "choices": [{"delta": {"content": "On its way."}}], "usage": None}] * 9, ANSWERS[CHAT]],
    RESPONSES: [
        {"type": "response.created", "response": {"id": "r1", "usage": None}},
        *[{"type": "response.output_text.delta", "delta": "On its way."}] * 9,
        {"type": "response.completed", "response": ANSWERS[RESPONSES]},
    ],
    CONVERSE: [{"messageStart": {"role": "assistant"}}, {"metadata": ANSWERS[CONVERSE]}],
    GEMINI: [{"responseId": "r1", "candidates": [{}], "usageMetadata": {"promptTokenCount": 910}}, ANSWERS[GEMINI]],
    INTERACTIONS: [
        {"event_type": "interaction.created", "interaction": {"id": "r1"}},
        {"event_type": "interaction.completed", "interaction": ANSWERS[INTERACTIONS]},
    ],
}


def sse(events, newline="\n"):
    return "".join(f"event: next{newline}data: {json.dumps(event)}{newline * 2}" for event in events).encode()


def exchange(url, request=None, response=None, **fields):
    """`request` holds changes to the format's sample, and `response` stands in for its answer."""
    body = request if isinstance(request, bytes) else json.dumps(REQUESTS.get(url, {}) | (request or {})).encode()
    response = ANSWERS.get(url) if response is None else response
    response = json.dumps(response).encode() if isinstance(response, dict) else response
    return Exchange(url=url, request=body, response=response, **{"time_us": 1_800_000_000_000_000} | fields)


def read(url, request=None, response=None, content="all", **fields):
    return Reader(content).read(exchange(url, request, response, **fields))


def user(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}
