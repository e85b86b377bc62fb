"""Measures JSON without parsing it, so that a hostile document is refused before it costs memory or stack."""

MAX_NESTING = 128  # levels; the readers walk values by recursion
TOO_DEEP = f"is nested more than {MAX_NESTING} levels deep"

_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_EVERY_BYTE = bytes(range(256))
_SLICE = 2**16


def has_more_values(json: bytes, limit: int) -> bool:
    """Counts the commas and opening brackets outside strings."""
    marks = _marks(json, b"[{,")
    return len(marks) > limit and len(_outside_strings(marks)) > limit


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
    return json.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_BRACES_AS_BRACKETS, unwanted)


def _outside_strings(marks: bytes) -> bytes:
    outside, quoted = bytearray(), 0
    for start in range(0, len(marks), _SLICE):  # in slices, since the pieces take far more memory than the text
        pieces = marks[start : start + _SLICE].replace(b'""', b"").split(b'"')
        outside += b"".join(pieces[quoted::2])
        quoted = (quoted + len(pieces) - 1) % 2
    return bytes(outside)
