"""Reads the calls of a HAR file or a cassette."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from cacheblame.files.recordings.call import RecordingFile, recorded_exchange
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot
from cacheblame.parsing.call_ids import id_from
from cacheblame.parsing.reader import Reader
from cacheblame.parsing.values import Json, mapping, mappings

# Cassettes are committed, so their ids are often replaced by words that many calls share.
_PLACEHOLDER = re.compile(r"redact|scrub|filter|placeholder|<|\*", re.IGNORECASE)


def cassette_entries(documents: list[Any]) -> list[Json] | None:
    """The calls of a cassette, which are a list in its one document or, from httpmock, a document each."""
    first = mapping(next(iter(documents), None))
    for name in ("interactions", "http_interactions", "entries"):
        if isinstance(entries := first.get(name), list) and all("request" in each for each in mappings(entries)):
            return mappings(entries)
    return mappings(documents) if first.keys() >= {"when", "then"} else None


def read_recording(entries: list[Json], reader: Reader, file: RecordingFile) -> Iterator[Snapshot | ValueError]:
    """The model calls, and an error for each that cannot be read."""
    for number, entry in enumerate(entries, 1):
        try:
            exchange = recorded_exchange(entry, file)
            if snapshot := exchange and reader.read(exchange):
                yield snapshot
        except ValueError as error:
            yield ValueError(f"call {number}: {error}")


def read_cassette(entries: list[Json], reader: Reader, file: RecordingFile) -> Iterator[Snapshot | ValueError]:
    """A cassette is one test, so its calls are compared only with each other, in the order in which it has them.

    Its dates, where it has any, are whole seconds and come at a call's end. They serve only for prices and charts.
    """
    capture = fingerprint(repr(entries))  # YAML can hold what JSON cannot
    time_us, names = 0, dict[str, str]()
    for number, call in enumerate(read_recording(entries, reader, file)):
        if isinstance(call, ValueError):
            yield call
            continue
        time_us, parent_id = max(call.time_us, time_us + 1), names.get(call.parent_id, call.parent_id)
        is_scrubbed = call.id in names or _PLACEHOLDER.search(call.id)
        name = names[call.id] = id_from(fingerprint(number, capture)) if is_scrubbed else call.id
        yield replace(
            call, id=name, provider_request_id="", parent_id=parent_id, time_us=time_us, untimed_capture=capture
        )
