"""One HTTP call as a recorder saved it: an entry of a HAR file, or an interaction of a cassette.

Recorders agree on little more than a request and a response, so each part is looked for wherever one of them puts it:
HAR, vcrpy, Ruby's VCR, go-vcr, R's vcr, httpmock and Braintrust's cassettes.
"""

import base64
from contextlib import suppress
from email.utils import parsedate_to_datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from cacheblame.model.exchange import Exchange
from cacheblame.parsing.encodings import decoded
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.times import parse_time
from cacheblame.parsing.values import Json, count, dig, first_count, mapping, mappings, string
from cacheblame.providers.routes import is_model_call, is_model_request

_LARGEST_BODY_BYTES = 64 * 2**20


class RecordingFile(NamedTuple):
    folder: Path
    modified_us: int  # the time of the calls that have none


def recorded_exchange(entry: Json, file: RecordingFile) -> Exchange | None:
    """None unless it is a call to a model. Raises `ValueError`."""
    request = mapping(entry.get("request") or entry.get("when"))
    response = mapping(entry.get("response") or entry.get("then"))
    url = string(request.get("url") or request.get("uri") or request.get("path"))
    if string(request.get("method") or "POST").upper() != "POST" or not is_model_call(url):
        return None
    request_headers, response_headers = _headers(request), _headers(response)
    body = _body(request, request_headers, file.folder)
    if not body:
        raise UnreadableError("request", "its body was not recorded")
    if not is_model_request(url, body, request_headers):
        return None
    status = response.get("status")
    code = first_count(
        dig(status, "code"), dig(status, "status_code"), status, *map(response.get, ("code", "status_code"))
    )
    recorded = entry.get("startedDateTime") or entry.get("recorded_at") or entry.get("recordedAt")
    return Exchange(
        url=url,
        request=body,
        response=_body(response, response_headers, file.folder),
        time_us=_time_us(recorded or response_headers.get("date")) or file.modified_us,
        duration_ms=count(entry.get("time")),
        status=200 if code is None else code,
        request_headers=request_headers,
        response_headers=response_headers,
    )


def _headers(message: Json) -> dict[str, str]:
    listed = message.get("headers") or message.get("header")
    pairs = [(each.get("name"), each.get("value")) for each in mappings(listed)] or mapping(listed).items()
    return {
        _text(name).lower(): ",".join(map(_text, value if isinstance(value, list) else [value]))
        for name, value in pairs
    }


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else string(value)


def _body(message: Json, headers: dict[str, str], folder: Path) -> bytes:
    if "parsed_body" in message:
        return _as_json(message["parsed_body"])
    body = _unwrapped(next(filter(None, map(message.get, ("body", "postData", "content"))), None), folder)
    if isinstance(body, bytes):  # some recorders keep a body compressed, and others only the header that says so
        return decoded(body, headers.get("content-encoding", "")) or body
    return string(body).encode(errors="replace")


def _unwrapped(body: Any, folder: Path) -> Any:
    match body:
        case {"encoding": "base64", "text": str(text)} | {"base64_string": str(text)} | {"raw_gzip": str(text)}:
            return base64.b64decode(text)
        case {"kind": "base64", "value": str(text)}:
            return base64.b64decode(text)
        case {"kind": "json", "value": value}:
            return _as_json(value)
        case {"kind": "binary", "path": str(path), "sha256": str(checksum)}:
            return _body_beside(folder, path, checksum)
        case {"kind": "sse", "chunks": list(chunks)}:
            return "\n\n".join(map(string, chunks))
        case {"string": value} | {"text": value} | {"value": value}:
            return value
    return body


def _body_beside(folder: Path, name: str, checksum: str) -> bytes | None:
    """A large body in a file of its own, if that is inside the cassette's folder and has the checksum."""
    with suppress(OSError, RuntimeError):
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file() and path.stat().st_size <= _LARGEST_BODY_BYTES:
            body = path.read_bytes()
            return body if sha256(body).hexdigest() == checksum else None
    return None


def _as_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, UnicodeEncodeError) as error:
        raise UnreadableError("", f"a body is not JSON: {error}") from None


def _time_us(recorded: object) -> int | None:
    """From RFC 3339, or from a date as HTTP writes it."""
    with suppress(ValueError):
        return parse_time(str(recorded))
    with suppress(ValueError, OverflowError):
        return parse_time(parsedate_to_datetime(str(recorded)).isoformat())
    return None
