"""The most that one POST may hold."""

from cacheblame.parsing.values import DEEPEST

MAX_BODY_BYTES = 64 * 2**20  # after decompression; providers accept requests of 32 MB
MAX_VALUES = 4_000_000  # parsed, a value of two bytes can take eighty
MAX_RECORDS = 10_000
MAX_NESTING = DEEPEST

_SQUARE = bytes.maketrans(b"{}", b"[]")
_EVERY_BYTE = bytes(range(256))
_SLICE = 2**16


def has_too_many_values(json: bytes) -> bool:
    """Counts, without parsing, the commas and opening brackets outside strings."""
    marks = _marks(json, b"[{,")
    return len(marks) > MAX_VALUES and len(_outside_strings(marks)) > MAX_VALUES


def nested_too_deeply(json: bytes) -> bool:
    """Whether well-formed JSON has more than MAX_NESTING levels."""
    if json.count(b"[") + json.count(b"{") <= MAX_NESTING:
        return False
    brackets = _outside_strings(_marks(json, b"[]{}"))
    for _ in range(MAX_NESTING):
        brackets = brackets.replace(b"[]", b"")  # takes off the innermost level
        if not brackets:
            return False
    return True


def _marks(json: bytes, wanted: bytes) -> bytes:
    """Only the `wanted` characters, with braces as brackets, and the quotes that begin and end strings."""
    unwanted = _EVERY_BYTE.translate(None, wanted + b'"')
    return json.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_SQUARE, unwanted)


def _outside_strings(marks: bytes) -> bytes:
    outside, quoted = bytearray(), 0
    for start in range(0, len(marks), _SLICE):  # in slices, since the pieces take far more memory than the text
        pieces = marks[start : start + _SLICE].replace(b'""', b"").split(b'"')
        outside += b"".join(pieces[quoted::2])
        quoted = (quoted + len(pieces) - 1) % 2
    return bytes(outside)
