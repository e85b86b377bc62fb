"""Exact token counts, from the provider."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from cacheblame.budget.replies import read_response

_NO_SUCH_ENDPOINT = (404, 405, 501)
_MIN_OUTPUT_TOKENS = 16  # the Responses API refuses less


class CountUnavailableError(Exception):
    """The provider cannot count this request, other than by answering it."""


def count_tokens(client: Any, request: Mapping[str, Any], *, allow_cost: bool = False) -> int:
    """The input tokens of a request to an Anthropic or OpenAI client, from the provider's counting endpoint.

    Where there is none, `allow_cost=True` sends the request for one token of output, and its input is billed.
    """
    for ask, is_free in _counting_calls(client, request, allow_cost):
        try:
            return _input_tokens(ask())
        except Exception as error:
            if not (is_free and _lacks_endpoint(error)):
                raise
    raise _unavailable(allow_cost)


async def count_tokens_async(client: Any, request: Mapping[str, Any], *, allow_cost: bool = False) -> int:
    """`count_tokens` for an async client."""
    for ask, is_free in _counting_calls(client, request, allow_cost):
        try:
            return _input_tokens(await ask())
        except Exception as error:
            if not (is_free and _lacks_endpoint(error)):
                raise
    raise _unavailable(allow_cost)


def _counting_calls(
    client: Any, request: Mapping[str, Any], allow_cost: bool
) -> Iterator[tuple[Callable[[], Any], bool]]:
    """The calls that can count the request, in the order to try them, and whether each is free."""
    shortest = {name: value for name, value in request.items() if name not in ("stream", "stream_options", "n")}
    if hasattr(client, "messages"):
        beta = request.keys() - inspect.signature(client.messages.create).parameters.keys()
        api = client.beta.messages if beta else client.messages
        counter = api.count_tokens
        shortest["max_tokens"] = 1
        if "budget_tokens" in (request.get("thinking") or {}):  # it would have to be under max_tokens
            del shortest["thinking"]
    elif not hasattr(client, "responses"):
        raise TypeError(f"Counting needs an Anthropic or OpenAI client, not {type(client).__name__}")
    elif "messages" in request:
        api, counter = client.chat.completions, None
        shortest["max_tokens" if "max_tokens" in request else "max_completion_tokens"] = 1
    else:
        api, counter = client.responses, client.responses.input_tokens.count
        shortest |= {"max_output_tokens": _MIN_OUTPUT_TOKENS, "store": False}
    if counter:
        accepted = inspect.signature(counter).parameters
        yield partial(counter, **{name: value for name, value in request.items() if name in accepted}), True
    if allow_cost and not request.get("conversation"):  # the provider would add the request to it
        yield partial(api.create, **shortest), False


def _input_tokens(answer: Any) -> int:
    if inspect.iscoroutine(answer):
        answer.close()
        raise TypeError("For an async client, await `count_tokens_async`")
    if isinstance(tokens := getattr(answer, "input_tokens", None), int):
        return tokens
    if usage := read_response(answer)[0]:
        return usage.prompt_tokens
    raise CountUnavailableError("The provider's answer holds no count")


def _lacks_endpoint(error: Exception) -> bool:
    status = getattr(error, "status_code", None)
    return status in _NO_SUCH_ENDPOINT or (status == 400 and "support counting" in str(error))  # Bedrock, by model


def _unavailable(allow_cost: bool) -> Exception:
    advice = "" if allow_cost else ": pass allow_cost=True to pay for a one-token request"
    return CountUnavailableError(f"The provider has no counting endpoint for this request{advice}")
