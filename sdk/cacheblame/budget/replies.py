"""What a provider's response, as an SDK object or a dict, says about the size of the context."""

from typing import Any

from cacheblame.model.snapshot import Usage
from cacheblame.parsing.sdk_objects import as_sent
from cacheblame.providers import anthropic, openai_chat, openai_responses


def read_response(response: Any) -> tuple[Usage | None, Any]:
    """The usage of one reading of the prompt, if the response gives that, and what the model wrote."""
    body = as_sent(response)
    if not isinstance(body, dict):
        raise TypeError(f"Expected a whole response, or a stream's final message, not {type(response).__name__}")
    written: Any
    if "choices" in body:
        reply, written = openai_chat.read_reply([body]), [choice.get("message") for choice in body["choices"][:1]]
    elif "output" in body:
        reply, written = openai_responses.read_reply([body]), body["output"]
    else:
        reply, written = anthropic.read_reply([body]), body.get("content")
    # Usage that adds up server-side steps is not the size of a prompt.
    usage = reply.steps[-1] if reply.steps else None if reply.summed else reply.usage
    return usage if usage and usage.prompt_tokens else None, written
