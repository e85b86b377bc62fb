"""Takes in snapshots. A batch is stored whole or not at all, and its receipt is given after the commit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import msgspec

from cacheblame.model.content import allows
from cacheblame.model.snapshot import DEFAULT_PROJECT, Snapshot
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import decode_record
from cacheblame.transport.envelope import FORMAT, Envelope, EnvelopeEncoder, Receipt, Rejection
from cacheblame_collector.db.codecs import OUTLINE
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.requests import NewRequest
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.ingest.dedupe import store_calls
from cacheblame_collector.ingest.envelopes import EnvelopeDecoder, IncomingRecord, MissingError
from cacheblame_collector.ingest.limits import not_too_deep

_STEP = 2_000
_ENVELOPE = msgspec.json.Decoder(Envelope)
_NOTHING_NEW = Envelope(FORMAT, "none", msgspec.Raw())

PRUNED = "is earlier than what retention has deleted, so it may be counted already"


class Batch:
    """Records on their way into the store. `project`, if given, is theirs whatever their tags say."""

    def __init__(self, store: Store, project: str | None = None) -> None:
        self.store, self.project = store, project
        self.records: dict[str, list[IncomingRecord]] = defaultdict(list)
        self._encoder = EnvelopeEncoder(store.content)
        self._heads: set[tuple[str, int | None, int | None]] = set()
        self.receipt = Receipt()

    def add_snapshot(self, index: int, snapshot: Snapshot) -> None:
        """It is put in an envelope first, so that its fields and its text pass the same checks as a hook's."""
        try:
            self.add_envelope(index, self._encoder.pack(snapshot))
        except Exception:
            self._encoder.forget()
            raise

    def add_plain(self, index: int, snapshot: Snapshot) -> None:
        """For what `read_plain` has checked. It needs no envelope if an earlier one had its tools and system prompt."""
        project = storable(self.project or snapshot.project)
        head = (project, snapshot.tools.id if snapshot.tools else None, snapshot.system.id if snapshot.system else None)
        if head in self._heads and not snapshot.digest_texts:
            self.records[project].append(IncomingRecord(index, _NOTHING_NEW, [], snapshot))
        else:
            self.add_snapshot(index, snapshot)
            self._heads.add(head)

    def add_envelope(self, index: int, record: bytes | msgspec.Raw) -> None:
        """Raises `UnreadableError`."""
        envelope = decode_record(_ENVELOPE, record)
        if envelope.format != FORMAT:
            raise UnreadableError("format", f"expected {FORMAT}: run the same version in the sender and the collector")
        outline = decode_record(OUTLINE, not_too_deep(bytes(envelope.snapshot)))  # the rest has a fixed shape
        project = self.project or outline.tags.get("project") or DEFAULT_PROJECT
        self.records[storable(project)].append(IncomingRecord(index, envelope, outline.tips))
        if not allows(self.store.content, envelope.content):
            self.receipt.content = self.store.content

    def reject(self, index: int, error: UnreadableError) -> None:
        self.receipt.rejected.append(Rejection(index, error.field, error.reason))

    def commit(self) -> Receipt:
        commit_together(self.store, [self])
        return self.receipt


def commit_together(store: Store, batches: Sequence[Batch]) -> None:
    """Stores the batches in one transaction. Their receipts are filled in only once it has committed."""
    by_project: dict[str, list[tuple[Batch, IncomingRecord]]] = defaultdict(list)
    for batch in batches:
        for project, records in batch.records.items():
            by_project[project] += [(batch, record) for record in records]
    outcomes = {}
    if by_project:
        with store.write() as connection:
            for project in sorted(by_project):
                with project_transaction(store, connection, project) as transaction:
                    outcomes[project] = _store(transaction, by_project[project])
    for project, entries in by_project.items():
        for (batch, record), outcome in zip(entries, outcomes[project], strict=True):
            if isinstance(outcome, MissingError):
                batch.receipt.missing.append(record.number)
            elif isinstance(outcome, UnreadableError):
                batch.reject(record.number, outcome)
            else:
                batch.receipt.accepted += outcome
                batch.receipt.duplicates += not outcome
    for batch in batches:
        batch.receipt.rejected.sort(key=lambda rejection: rejection.index)
        batch.receipt.missing.sort()


def _store(
    transaction: ProjectTransaction, entries: Sequence[tuple[Batch, IncomingRecord]]
) -> list[bool | MissingError | UnreadableError]:
    """For each record, whether it added anything, or why it could not be stored."""
    decoder = EnvelopeDecoder(transaction, [record for _, record in entries])
    decoded: list[NewRequest | MissingError | UnreadableError] = []
    for batch, record in entries:
        try:
            call = decoder.decode(record)
            if call.snapshot.time_us <= transaction.project.pruned_until_us:
                raise UnreadableError("time", PRUNED)
        except (MissingError, UnreadableError) as error:
            decoded.append(error)
        else:
            if batch.project:
                call.snapshot.tags["project"] = batch.project  # nothing else has seen this snapshot yet
            decoded.append(call)
    added = iter(store_calls(transaction, [each for each in decoded if isinstance(each, NewRequest)]))
    return [next(added) if isinstance(each, NewRequest) else each for each in decoded]


def ingest(
    store: Store,
    snapshots: Iterable[Snapshot],
    project: str | None = None,
    commit: Callable[[Batch], object] = Batch.commit,
) -> Receipt:
    """Stores any number of snapshots, a batch at a time. They wait to be judged."""
    numbered, receipt = enumerate(snapshots), Receipt()
    while step := list(islice(numbered, _STEP)):
        batch = Batch(store, project)
        batch.receipt = receipt
        for index, snapshot in step:
            try:
                batch.add_snapshot(index, snapshot)
            except UnreadableError as error:
                batch.reject(index, error)
        commit(batch)
    return receipt
