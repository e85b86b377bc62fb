"""How a program under `cacheblame run` hands over its records: as files in a private folder.

Writing one waits for no other process and needs no thread, so no way of ending the program loses it.
"""

import os
import pickle
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from cacheblame.capture.records import Call, Record, plain_headers
from cacheblame.model.content import Content

# Only the headers that readers use are written, since others hold credentials.
_KEPT_HEADERS = (
    *("content-", "anthropic-beta", "anthropic-organization", "anthropic-workspace", "x-claude-code-"),
    *("openai-beta", "openai-organization", "openai-project", "user-agent"),
    *("request-id", "x-request-id", "x-amzn-requestid", "x-amzn-bedrock-", "apim-request-id"),
)
_serial = count()


def write_record(folder: str, content: Content, record: Record) -> None:
    """`content` is the most text that may be sent on. Raises `OSError`."""
    if isinstance(record, Call):
        scheme, _, address = record.url.partition("?")[0].partition("://")
        host, slash, path = address.partition("/")
        record = replace(
            record,
            url=f"{scheme}://{host.rpartition('@')[2]}{slash}{path}",
            request_headers=_kept(plain_headers(record.request_headers)),
            response_headers=_kept(plain_headers(record.response_headers)),
        )
    partial = Path(folder, f"{time.time_ns()}-{os.getpid()}-{next(_serial)}.part")
    with partial.open("wb") as file:
        pickle.dump((content, record), file, protocol=5)
    partial.rename(partial.with_suffix(".record"))


def take_records(folder: str) -> Iterator[tuple[Content, Record]]:
    """Yields and deletes the records that are there now, oldest first."""
    for path in sorted(Path(folder).glob("*.record")):
        data = path.read_bytes()
        path.unlink()
        yield pickle.loads(data)  # only this user's own processes can write to the folder


def _kept(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.startswith(_KEPT_HEADERS)}
