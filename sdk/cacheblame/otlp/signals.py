"""A span or an event of an OTLP export, flattened."""

from contextlib import suppress
from typing import Any, NamedTuple

from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.values import Json, first_count, label, parse_field, string

_PROJECT = "cacheblame.project"


class Signal(NamedTuple):
    """A span, or an event, which starts and ends at once."""

    name: str
    attributes: Json  # its own, over those of its resource
    emitter: str  # the instrumentation scope
    start_us: int
    end_us: int
    trace_id: str
    span_id: str
    parent_id: str = ""
    is_event: bool = False
    failed: bool = False
    complete: bool = True  # no attribute was dropped on the way

    @property
    def project(self) -> str:
        return self.text(_PROJECT)

    def stripped(self) -> "Signal":
        """With only what nesting needs, since the attributes may hold a whole prompt."""
        return self._replace(attributes={_PROJECT: self.project})

    def text(self, *names: str) -> str:
        """The first of these attributes that is set."""
        values = (self.attributes.get(name) for name in names)
        return next((label(str(value)) for value in values if type(value) in (str, int) and value != ""), "")

    def number(self, *names: str) -> int | None:
        return first_count(*map(self.attributes.get, names))

    def json(self, name: str) -> Any:
        """Spans hold structured values as JSON text. None if it is not valid, as when a length limit has cut it."""
        value = self.attributes.get(name)
        with suppress(UnreadableError):
            return parse_field(value.encode(), name) if isinstance(value, str) else value
        return None


def event(names: tuple[str, str], attributes: Json, emitter: str, time_ns: int, trace_id: str, span_id: str) -> Signal:
    """`names` are a log record's event name and its body, which older emitters use as the name."""
    name = names[0] or string(attributes.get("event.name")) or names[1]
    return Signal(name, attributes, emitter, time_ns // 1_000, time_ns // 1_000, trace_id, span_id, is_event=True)
