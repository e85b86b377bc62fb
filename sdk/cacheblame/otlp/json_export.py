"""Reads OTLP exports in JSON, without the protobuf library, which the base install does not have."""

import base64
import codecs
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from cacheblame.otlp.signals import Signal, event
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.values import Json, label, mapping, parse_field, string

_ERROR_STATUS = (2, "STATUS_CODE_ERROR")
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")


def spans(body: bytes) -> Iterator[Signal]:
    """Raises `UnreadableError`."""
    for span, attributes, emitter in _records(body, "resourceSpans", "scopeSpans", "spans"):
        yield Signal(
            label(span.get("name")),
            attributes,
            emitter,
            _integer(_get(span, "startTimeUnixNano")) // 1_000,
            _integer(_get(span, "endTimeUnixNano")) // 1_000,
            _id(span, "traceId"),
            _id(span, "spanId"),
            parent_id=_id(span, "parentSpanId"),
            failed=mapping(span.get("status")).get("code") in _ERROR_STATUS,
            complete=not _integer(_get(span, "droppedAttributesCount")),
        )


def events(body: bytes) -> Iterator[Signal]:
    """Raises `UnreadableError`."""
    for record, attributes, emitter in _records(body, "resourceLogs", "scopeLogs", "logRecords"):
        names = string(_get(record, "eventName")), string(_value(record.get("body")))
        time_ns = _integer(_get(record, "timeUnixNano")) or _integer(_get(record, "observedTimeUnixNano"))
        yield event(names, attributes, emitter, time_ns, _id(record, "traceId"), _id(record, "spanId"))


def _records(body: bytes, resources: str, scopes: str, records: str) -> Iterator[tuple[Json, Json, str]]:
    """Each record, with its attributes over those of its resource, and the name of its scope."""
    export = parse_field(body.removeprefix(codecs.BOM_UTF8), "")
    if not isinstance(export, dict):
        raise UnreadableError("", "expected a JSON object")
    for resource in _objects(export, resources):
        if not isinstance(resource.get("resource") or {}, dict):
            raise UnreadableError("resource", "expected an object")
        shared = _attributes(mapping(resource.get("resource")), "attributes")
        for scope in _objects(resource, scopes):
            emitter = label(mapping(scope.get("scope")).get("name"))
            for record in _objects(scope, records):
                yield record, shared | _attributes(record, "attributes"), emitter


def _objects(parent: Json, name: str) -> list[Json]:
    members = _get(parent, name) or []
    if not isinstance(members, list) or not all(isinstance(member, dict) for member in members):
        raise UnreadableError(name, "expected an array of objects")
    return members


def _attributes(parent: Json, name: str) -> Json:
    return {string(pair.get("key")): _value(pair.get("value")) for pair in _objects(parent, name)}


def _value(wrapper: object) -> Any:
    """An attribute's value stands under a key that names its type, such as `stringValue`."""
    kind, value = next(((kind, value) for kind, value in mapping(wrapper).items() if value is not None), ("", None))
    if kind.startswith("array"):
        return list(map(_value, _objects(mapping(value), "values")))
    if kind.startswith("kvlist"):
        return _attributes(mapping(value), "values")
    if kind.startswith("int") and isinstance(value, str):
        return int(value) if _INTEGER.fullmatch(value) else None
    return None if kind.startswith("bytes") else value


def _integer(value: object) -> int:
    if isinstance(value, str):
        return int(value) if _INTEGER.fullmatch(value) else 0
    return int(value) if isinstance(value, int | float) else 0


def _id(record: Json, name: str) -> str:
    """OTLP writes ids in hex. Protobuf's own JSON, in which exports are often saved, writes them in base64."""
    text = label(_get(record, name))
    return base64.b64decode(text).hex() if _BASE64_ID.fullmatch(text) else text[:32].lower()


def _get(parent: Json, name: str) -> Any:
    return parent[name] if name in parent else parent.get(_snake_case(name))


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)
