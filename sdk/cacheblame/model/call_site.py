"""Where a call was made. A snapshot refers to it by digest, so it is sent and stored once however often it calls."""

from collections.abc import Callable
from typing import Annotated

import msgspec

from cacheblame.model.prompt import Count, Label
from cacheblame.model.snapshot import Snapshot, digest_key


class Frame(msgspec.Struct, frozen=True):
    path: Label  # relative to the application's project
    line: Count
    function: Label = ""


class CallSite(msgspec.Struct, frozen=True):
    frames: Annotated[tuple[Frame, ...], msgspec.Meta(max_length=32)] = ()  # the application's own, innermost first
    libraries: Annotated[tuple[Label, ...], msgspec.Meta(max_length=32)] = ()  # the packages that made the call for it


def call_site_of(snapshot: Snapshot, text: Callable[[int], str | None] | None = None) -> CallSite | None:
    """`text` looks up a stored text by its fingerprint. Without it, the snapshot must still carry its own texts."""
    key = digest_key(snapshot.call_site)
    found = None if key is None else (text or snapshot.digest_texts.get)(key)
    try:
        return msgspec.json.decode(found, type=CallSite) if found else None
    except msgspec.DecodeError:  # a collector stores a sender's texts without reading them
        return None
