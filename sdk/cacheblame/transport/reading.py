"""Reads a recorded call, and names the reason whenever that gives no full snapshot."""

from collections.abc import Callable

from cacheblame.capture.records import Call
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.reader import Reader
from cacheblame.transport.outcomes import NO_USAGE

_NO_COUNTS = Usage()


def read_call(reader: Reader, call: Call, count: Callable[[str, object], None]) -> Snapshot | None:
    """`count` takes a reason and its detail. Never raises."""
    try:
        snapshot = reader.read(call.exchange())
    except UnreadableError as error:
        count("unreadable", error)
        return None
    except Exception as error:
        count("internal_error", error)
        return None
    if not snapshot:
        if "embed" not in call.url:  # Bedrock serves embeddings on the route of its chat models
            count("passed_over", "")
    elif snapshot.usage == _NO_COUNTS and call.chunks and call.duration_ms is not None:  # it was read and has ended
        count(NO_USAGE, f"The model was {snapshot.model}." if snapshot.model else "")
    return snapshot
