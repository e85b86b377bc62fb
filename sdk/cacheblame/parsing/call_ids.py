"""Names for calls whose records have none."""

import re

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.snapshot import Snapshot

DERIVED_ID = re.compile(r"call_[0-9a-f]{16}")


def derived_id(snapshot: Snapshot) -> str:
    """The same however the call's record was formatted and whenever it is read."""
    time_us = None if snapshot.untimed_capture else snapshot.time_us
    prompt = [node and node.prefix for node in snapshot.sections.values()]
    setup = [sorted(values.items()) for values in (snapshot.tags, snapshot.settings, snapshot.scope)]
    return id_from(fingerprint((time_us, snapshot.duration_ms, snapshot.model, prompt, setup, snapshot.usage)))


def id_from(number: int) -> str:
    return f"call_{number:016x}"
