"""A simulated provider: given a request and the reply to make, it gives the exchange that a hook would have seen."""

from random import Random

import msgspec

from cacheblame.model.exchange import Exchange
from cacheblame_cli.demo.cache import PromptCache
from cacheblame_cli.demo.rendering import BYTES_PER_TOKEN, Json

_FIRST_TOKEN_SECONDS = 0.8
_TOKENS_PER_SECOND = 90

_encode = msgspec.json.Encoder().encode


class Provider:
    def __init__(self, seed: int = 0) -> None:
        self._cache = PromptCache()
        self._ids = Random(f"responses {seed}")

    def answer(self, request: Json, reply: list[Json] | Json, now_seconds: float, tags: dict[str, str]) -> Exchange:
        """`reply` is Anthropic's list of content blocks, or OpenAI's chat message. An environment is a workspace."""
        output_tokens = len(_encode(reply)) // BYTES_PER_TOKEN
        workspace = tags.get("environment", "default")
        usage = self._cache.usage(
            request,
            now_seconds,
            api="anthropic" if isinstance(reply, list) else "openai-chat",
            scope=workspace,
            first_token_seconds=_FIRST_TOKEN_SECONDS,
            output_tokens=output_tokens,
        )
        serial = f"{self._ids.getrandbits(96):024x}"
        response: Json
        if isinstance(reply, list):
            url, headers = "https://api.anthropic.com/v1/messages", {"anthropic-workspace-id": f"wrkspc_{workspace}"}
            stop = "tool_use" if reply[-1]["type"] == "tool_use" else "end_turn"
            response = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "content": reply}
            response["stop_reason"] = stop
        else:
            url, headers = "https://api.openai.com/v1/chat/completions", {"openai-project": f"proj_{workspace}"}
            choice = {"index": 0, "message": reply, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
            response = {"id": f"chatcmpl-{serial}", "object": "chat.completion", "choices": [choice]}
        return Exchange(
            url=url,
            request=_encode(request),
            response=_encode(response | {"model": request["model"], "usage": usage}),
            time_us=round(now_seconds * 1e6),
            duration_ms=round(1_000 * (_FIRST_TOKEN_SECONDS + output_tokens / _TOKENS_PER_SECOND)),
            response_headers=headers,
            tags=tags,
        )
