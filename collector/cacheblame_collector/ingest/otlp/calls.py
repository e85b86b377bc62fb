"""Finds the model calls among spans and events."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from cacheblame.model.content import Content
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.times import LATEST_US
from cacheblame.transport.envelope import Rejection
from cacheblame_collector.ingest.otlp import claude_code, genai
from cacheblame_collector.ingest.otlp.nesting import Nesting
from cacheblame_collector.ingest.otlp.prompts import SpanPromptReader
from cacheblame_collector.ingest.otlp.signals import Signal

_TAGS = ("project", "environment", "conversation", "agent", "source", "release")


def read_calls(signals: Iterable[Signal], content: Content, nesting: Nesting) -> Iterator[Snapshot | Rejection]:
    """Whatever is not a successful model call is passed over."""
    prompts = SpanPromptReader(content)
    # A span ends after those inside it.
    for index, signal in sorted(enumerate(signals), key=lambda entry: (entry[1].end_us, -entry[1].start_us)):
        try:
            call = _call(signal, prompts)
        except UnreadableError as error:
            yield Rejection(index, error.field, error.reason)
            continue
        if call := call if signal.is_event else nesting.resolve(signal, call):
            yield call


def _call(signal: Signal, prompts: SpanPromptReader) -> Snapshot | None:
    if signal.failed:
        return None
    call = claude_code.read(signal) or genai.read(signal, prompts)
    if call is None:
        return None
    if not 0 < call.time_us <= LATEST_US:
        raise UnreadableError("time", "expected a time between 1970 and 2200")
    service = signal.text("service.name")
    tags = {
        "environment": signal.text("deployment.environment.name", "deployment.environment"),
        "release": signal.text("service.version", "app.version"),
        "source": "" if service.startswith("unknown_service") else service,
    }
    for overrides in (call.tags, {name: signal.text(f"cacheblame.{name}") for name in _TAGS}):
        tags |= {name: value for name, value in overrides.items() if value}
    return replace(call, tags={name: value for name, value in tags.items() if value})
