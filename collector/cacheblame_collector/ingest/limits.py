"""The most that one POST may hold."""

from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.json_limits import TOO_DEEP, nested_too_deeply

MAX_BODY_BYTES = 64 * 2**20  # after decompression; providers accept requests of 32 MB
MAX_VALUES = 4_000_000  # parsed, a value of two bytes can take eighty
MAX_RECORDS = 10_000


def not_too_deep(json: bytes) -> bytes:
    """Returns what it is given, or raises `UnreadableError`."""
    if nested_too_deeply(json):
        raise UnreadableError("", TOO_DEEP)
    return json
