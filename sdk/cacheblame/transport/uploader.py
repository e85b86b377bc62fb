"""Posts records to a collector's ingest routes: in batches, with retries, and again whole where it lacks a part."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from tenacity import Retrying, retry_if_exception, stop_before_delay

from cacheblame.model.content import Content
from cacheblame.model.snapshot import Snapshot
from cacheblame.transport.envelope import EnvelopeEncoder, Receipt, Rejection
from cacheblame.transport.http import Collector, CollectorError

BATCH_RECORDS = 500
_BATCH_BYTES = 4 * 2**20


class Uploader:
    """Remembers what it has sent, so it is for one thread at a time. Its methods raise `CollectorError`."""

    def __init__(self, collector: Collector, content: Content, patience_seconds: float = 60) -> None:
        """A failure that may pass is retried for `patience_seconds`."""
        self._collector, self._patience_seconds = collector, patience_seconds
        self._encoder = EnvelopeEncoder(content)

    def send(self, snapshots: Iterable[Snapshot]) -> Receipt:
        """Sends any number of snapshots, in batches. The receipt's indexes count from the first; none is `missing`."""
        total = Receipt()
        fresh = enumerate(snapshots)
        again: deque[tuple[int, Snapshot]] = deque()
        while True:
            batch: list[tuple[int, Snapshot]] = []
            envelopes: list[msgspec.Raw] = []
            size, starts_whole = 0, bool(again)
            while len(batch) < BATCH_RECORDS and size < _BATCH_BYTES:
                if not (entry := again.popleft() if again else next(fresh, None)):
                    break
                batch.append(entry)
                envelopes.append(msgspec.Raw(self._encoder.pack(entry[1])))
                size += len(envelopes[-1])
            if not batch:
                return total
            try:
                receipt = self.submit("/api/v1/snapshots", envelopes)
            except CollectorError:
                self._encoder.forget()
                raise
            if starts_whole and 0 in receipt.missing:  # or this loop would never end
                receipt.missing.remove(0)
                receipt.rejected.append(Rejection(0, "nodes", "reported missing although sent whole"))
            if receipt.missing or again:
                self._encoder.forget()
                again.extendleft(batch[index] for index in sorted(receipt.missing, reverse=True))
            receipt.missing = []
            _add(total, receipt, [index for index, _ in batch])

    def submit(self, path: str, records: list[Any]) -> Receipt:
        """Posts records to an ingest route, with retries, and in halves if they are too large together."""
        retrying = Retrying(
            retry=retry_if_exception(self._is_worth_retrying),
            wait=lambda state: state.outcome.exception().backoff_seconds(state.attempt_number),  # type: ignore[union-attr]
            stop=stop_before_delay(self._patience_seconds),
            reraise=True,
        )
        try:
            answer = retrying(self._collector.post, path, records)
        except CollectorError as error:
            if isinstance(error.body, dict) and (error.body.get("rejected") or error.body.get("missing")):
                answer = error.body
            elif error.status != 413:
                raise
            elif len(records) == 1:
                return Receipt(rejected=[Rejection(0, "", "too large for the collector")])
            else:
                total, indexes, half = Receipt(), list(range(len(records))), len(records) // 2
                for part in (slice(half), slice(half, None)):
                    _add(total, self.submit(path, records[part]), indexes[part])
                return total
        with suppress(msgspec.ValidationError):
            receipt = msgspec.convert(answer, Receipt)
            if receipt.accepted or receipt.duplicates or receipt.rejected or receipt.missing:
                return receipt
        raise CollectorError(f"What answers at {self._collector.url} is not a cacheblame collector", 200)

    def _is_worth_retrying(self, error: BaseException) -> bool:
        # A collector that never answered is more likely a wrong address than a restart: say so at once.
        return isinstance(error, CollectorError) and error.transient and self._collector.has_answered


def _add(total: Receipt, part: Receipt, indexes: list[int]) -> None:
    total.accepted += part.accepted
    total.duplicates += part.duplicates
    total.rejected += [Rejection(indexes[each.index], each.field, each.reason) for each in part.rejected]
    total.missing += [indexes[index] for index in part.missing]
    total.content = part.content or total.content
