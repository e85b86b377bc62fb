"""Takes in snapshots. Each batch is one transaction, and its receipt is given after the commit."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import msgspec

from cacheblame.model.content import allows
from cacheblame.model.snapshot import DEFAULT_PROJECT, Snapshot
from cacheblame.parsing.errors import UnreadableError
from cacheblame.parsing.exchange_record import decode_record
from cacheblame.transport.envelope import FORMAT, Envelope, EnvelopeEncoder, Receipt, Rejection
from cacheblame_collector.db.codecs import OUTLINE
from cacheblame_collector.db.columns import storable
from cacheblame_collector.db.requests import Call
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.transaction import ProjectTransaction, project_transaction
from cacheblame_collector.ingest.dedupe import store_calls
from cacheblame_collector.ingest.envelopes import EnvelopeDecoder, IncomingRecord, MissingError

_STEP = 2_000
_ENVELOPE = msgspec.json.Decoder(Envelope)
_NOTHING_NEW = Envelope(FORMAT, "none", msgspec.Raw())

PRUNED = "is earlier than what retention has deleted, so it may be counted already"


class Batch:
    """Records on their way into the store. `project`, if given, is theirs whatever their tags say."""

    def __init__(self, store: Store, project: str | None = None) -> None:
        self._store, self._project = store, project
        self._records: dict[str, list[IncomingRecord]] = defaultdict(list)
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
        project = storable(self._project or snapshot.project)
        head = (project, snapshot.tools.id if snapshot.tools else None, snapshot.system.id if snapshot.system else None)
        if head in self._heads and not snapshot.digest_texts:
            self._records[project].append(IncomingRecord(index, _NOTHING_NEW, [], snapshot))
        else:
            self.add_snapshot(index, snapshot)
            self._heads.add(head)

    def add_envelope(self, index: int, record: bytes | msgspec.Raw) -> None:
        """Raises `UnreadableError`."""
        envelope = decode_record(_ENVELOPE, record)
        if envelope.format != FORMAT:
            raise UnreadableError("format", f"expected {FORMAT}: run the same version in the sender and the collector")
        outline = decode_record(OUTLINE, envelope.snapshot)
        project = self._project or outline.tags.get("project") or DEFAULT_PROJECT
        self._records[storable(project)].append(IncomingRecord(index, envelope, outline.tips))
        if not allows(self._store.content, envelope.content):
            self.receipt.content = self._store.content

    def reject(self, index: int, error: UnreadableError) -> None:
        self.receipt.rejected.append(Rejection(index, error.field, error.reason))

    def commit(self) -> Receipt:
        if self._records:
            with self._store.write() as connection:
                for project in sorted(self._records):
                    with project_transaction(self._store, connection, project) as transaction:
                        self._store_calls(transaction, self._decode(transaction))
        self.receipt.rejected.sort(key=lambda rejection: rejection.index)
        self.receipt.missing.sort()
        return self.receipt

    def _decode(self, transaction: ProjectTransaction) -> list[Call]:
        decoder, calls = EnvelopeDecoder(transaction, self._records[transaction.name]), []
        for record in self._records[transaction.name]:
            try:
                call = decoder.decode(record)
                if call.snapshot.time_us <= transaction.project.pruned_until_us:
                    raise UnreadableError("time", PRUNED)
            except MissingError:
                self.receipt.missing.append(record.number)
            except UnreadableError as error:
                self.reject(record.number, error)
            else:
                if self._project:
                    call.snapshot.tags["project"] = self._project  # nothing else has seen this snapshot yet
                calls.append(call)
        return calls

    def _store_calls(self, transaction: ProjectTransaction, arrived: list[Call]) -> None:
        accepted = store_calls(transaction, arrived)
        self.receipt.accepted += accepted
        self.receipt.duplicates += len(arrived) - accepted


def ingest(store: Store, snapshots: Iterable[Snapshot], project: str | None = None) -> Receipt:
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
        batch.commit()
    return receipt
