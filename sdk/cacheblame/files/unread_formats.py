"""Formats that people often have and that are not read, each with a way in that does work."""

import re
from collections.abc import Mapping

import msgspec

from cacheblame.parsing.jsontext import parse
from cacheblame.parsing.values import mappings

_RUN = "run the program with `cacheblame run -- COMMAND`"
_OTLP = "save the spans as OTLP JSON, or send them to a collector's /v1/traces"
_AGENT = "start the agent with `cacheblame run -- COMMAND`"
_EXCHANGES = "save each call as a row with `url`, `request` and `response`"

# By the fields that a row has.
_ROWS = (
    ({"traceId", "startTime", "type"}, "a Langfuse export", _RUN),
    ({"trace_id", "start_time", "usage_details"}, "a Langfuse export", _RUN),
    ({"observations", "timestamp"}, "a Langfuse export", _RUN),
    ({"run_type", "inputs"}, "a LangSmith export", _RUN),
    ({"span_attributes", "root_span_id"}, "a Braintrust export", _RUN),
    ({"request_body", "response_body"}, "a Helicone export", _EXCHANGES),
    ({"call_type", "startTime"}, "a LiteLLM log", "add cacheblame to the callbacks in LiteLLM's config"),
    ({"schemaType", "modelId"}, "a Bedrock invocation log", _RUN),
    ({"custom_id", "result"}, "a file of batch results", _EXCHANGES),
    ({"custom_id", "response"}, "a file of batch results", _EXCHANGES),
    ({"custom_id", "body"}, "a file of batch requests", _EXCHANGES),
    ({"scope", "path", "response"}, "a nock recording", _RUN),
    ({"context", "attributes", "name"}, "a list of spans from a console exporter or Phoenix", _OTLP),
    ({"context.span_id"}, "a Phoenix export", _OTLP),
    ({"traceID", "spans"}, "a Jaeger export", _OTLP),
    ({"traceId", "localEndpoint"}, "a Zipkin export", _OTLP),
    ({"projectHash", "sessionId"}, "a Gemini CLI session", _AGENT),
    ({"sessionID", "role"}, "an OpenCode session", _AGENT),
    ({"info", "messages"}, "an OpenCode session", _AGENT),
    ({"ts", "say"}, "a Cline or Roo Code task", "point the agent at `cacheblame proxy`"),
    ({"usage", "choices"}, "a list of responses without their requests", _EXCHANGES),
    ({"usage", "object", "output"}, "a list of responses without their requests", _EXCHANGES),
    ({"usage", "stop_reason", "content"}, "a list of responses without their requests", _EXCHANGES),
    ({"usageMetadata", "candidates"}, "a list of responses without their requests", _EXCHANGES),
)
# By how a file starts.
_STARTS = (
    (
        re.compile(rb"\d+:\d+:(type|websocket|version|timestamp_created|response);"),
        "a mitmproxy dump",
        "convert it with `mitmdump -nr FILE --set hardump=calls.har`",
    ),
    (re.compile(rb"PK\x03\x04"), "a zip archive", "unpack it"),
    (re.compile(rb"PAR1"), "a Parquet file", _EXCHANGES),
    (re.compile(rb"SQLite format 3\0"), "a SQLite database", _EXCHANGES),
    (re.compile(rb"\xff\xfe|\xfe\xff"), "text in UTF-16", "save it as UTF-8"),
)


def unread_row(fields: Mapping[str, msgspec.Raw]) -> str | None:
    """What to tell the user, if a row is of such a format, or is a page of an API with such rows as its `data`."""
    page = mappings(parse(fields["data"])) if "data" in fields else []
    names = {*fields, *(page[0] if page else ())}
    return next((_advice(name, way_in) for needed, name, way_in in _ROWS if needed <= names), None)


def unread_start(start: bytes) -> str | None:
    return next((_advice(name, way_in) for pattern, name, way_in in _STARTS if pattern.match(start)), None)


def unread_format(reason: str) -> str | None:
    """The format that a problem's reason names, if it is advice from this module."""
    found = re.match(r"this is (.+), which is not read: ", reason)
    return found[1] if found else None


def _advice(name: str, way_in: str) -> str:
    return f"this is {name}, which is not read: {way_in}"
