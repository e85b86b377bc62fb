"""A request body whose lists are left unparsed, so that only the elements not seen before cost anything."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from cacheblame.parsing.blocks import Part
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.json_limits import TOO_DEEP
from cacheblame.parsing.jsontext import parse_as
from cacheblame.parsing.values import Json, parse_field

_Shallow = list[msgspec.Raw] | str | int | float | bool | None
Fields = dict[str, _Shallow | dict[str, _Shallow | Json]]
# Reads one element. Each block's path starts with the given one, of which only a final "[0]" may change anything else.
Parser = Callable[[Any, str], Iterable[Part]]

_FIELDS = msgspec.json.Decoder(Fields)


class RawList(NamedTuple):
    """Elements that follow each other in a request, and how to read one."""

    parser: Parser
    path: str
    elements: Sequence[bytes | msgspec.Raw]
    start: int | None = 0  # the index of the first; None for a value that is not in a list

    def part(self, start: int, end: int | None = None) -> "RawList":
        return RawList(self.parser, self.path, self.elements[start:end], None if self.start is None else start)


class Body:
    def __init__(self, fields: Json, field: str = "request", prefix: str = "") -> None:
        self.fields = fields
        self._field = field  # for errors
        self._prefix = prefix  # for paths

    @classmethod
    def parse(cls, data: bytes | msgspec.Raw) -> "Body":
        try:
            return cls(parse_as(_FIELDS, data))
        except msgspec.DecodeError as error:
            raise UnreadableError.of(error, "request") from None

    def value(self, name: str) -> Any:
        value = self.fields.get(name)
        if value and isinstance(value, list | dict):
            return parse_field(self._encoded(name), f"{self._field}.{name}")
        return value

    def inner(self, name: str) -> "Body":
        """The object in a field, or an empty one."""
        value = self.fields.get(name)
        return Body(value if isinstance(value, dict) else {}, f"{self._field}.{name}", f"{self._prefix}{name}.")

    def raw_list(self, name: str, parser: Parser, path: str = "") -> RawList:
        """The elements of a field, still unparsed. A value that is not a list counts as its only element."""
        value, path = self.fields.get(name), path or self._prefix + name
        if value is None or isinstance(value, list):
            return RawList(parser, path, value or ())
        return RawList(parser, path, [self._encoded(name)], None)

    def require(self, name: str) -> None:
        if not isinstance(self.fields.get(name), list):
            raise UnreadableError(f"{self._field}.{name}", "expected an array")

    def others(self, known: Collection[str]) -> Json:
        """The fields that are set and not among the known ones."""
        return {
            name: self.value(name) for name, value in self.fields.items() if name not in known and value is not None
        }

    def _encoded(self, name: str) -> bytes:
        try:
            return msgspec.json.encode(self.fields[name])
        except RecursionError:
            raise UnreadableError(f"{self._field}.{name}", TOO_DEEP) from None
