"""Where in the application's code a model call is made."""

import re
import sys
from functools import lru_cache
from types import FrameType

from cacheblame.capture.tags import tag_text

_LIBRARY = re.compile(
    r"(cacheblame(_cli)?|anthropic|openai|google|boto3|botocore|httpx2?|anyio|tenacity|wrapt|pydantic|pydantic_ai"
    r"|pydantic_graph|langchain(_\w+)?|langgraph|langsmith|llama_index|litellm|instructor|opentelemetry|openinference"
    r"|sentry_sdk|ddtrace|logfire)$"
)


def calling_source() -> str | None:
    """The innermost function of the application on this stack."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if source := _source(frame.f_globals.get("__name__") or "", frame.f_code.co_qualname):
            return source
        frame = frame.f_back
    return None


@lru_cache(maxsize=4096)
def _source(module: str, function: str) -> str | None:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or _LIBRARY.match(package):
        return None
    return tag_text(".".join(part for part in (module, *function.split(".")) if part and part[0] != "<"))
