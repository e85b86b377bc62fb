"""Fingerprints: how content is named and compared without its text."""

from typing import Annotated

import msgspec
from xxhash import xxh3_64_intdigest

# Raise it when equal content would get another fingerprint. Snapshots of different versions compare as unknown.
FINGERPRINT_VERSION = 1

# 63 bits, to fit a signed database integer.
Fingerprint = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

_encode = msgspec.json.Encoder().encode


def fingerprint_bytes(data: bytes | memoryview | msgspec.Raw, seed: int = 0) -> int:
    return xxh3_64_intdigest(data, seed) >> 1


def fingerprint(value: object, seed: int = 0) -> int:
    """The fingerprint of a JSON value. Key order counts."""
    return xxh3_64_intdigest(_encode(value), seed) >> 1
