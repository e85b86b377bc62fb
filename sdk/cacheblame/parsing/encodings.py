"""Undoes the Content-Encoding of a body."""

from contextlib import suppress

_LARGEST_BYTES = 256 * 2**20


def decoded(body: bytes, encoding: str) -> bytes:
    """As much as can be decoded, since a stream may have been cut short."""
    if not encoding:
        return body
    import httpx2  # slow to import, and reading files seldom needs it

    plain = bytearray()
    response = httpx2.Response(200, headers={"content-encoding": encoding}, stream=httpx2.ByteStream(body))
    with suppress(httpx2.DecodingError):
        for piece in response.iter_bytes():
            plain += piece
            if len(plain) > _LARGEST_BYTES:
                break
    return bytes(plain)
