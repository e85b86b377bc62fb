"""The table `texts`: each text and piece once for a project, with a count of the rows that hold it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from cacheblame_collector.db.bulk import Bulk, added, update_with
from cacheblame_collector.db.codecs import pack_numbers, pack_texts, unpack_numbers, unpack_texts
from cacheblame_collector.db.pieces import LONG_TEXT_BYTES, cut_text, piece_id
from cacheblame_collector.db.rows import TextRow
from cacheblame_collector.db.tables import texts

_ADD_REFS = update_with(texts, **added("refs"))


class TextLoader:
    """Reads texts and pieces, and remembers their rows for the length of a transaction."""

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._contents: dict[int, bytes] = {}
        self._pieces: dict[int, tuple[int, ...]] = {}  # of the texts that are stored in pieces

    def fetch(self, ids: Iterable[int]) -> None:
        """Reads those that are stored, with their pieces."""
        absent = list(zip(set(ids).difference(self._contents, self._pieces)))
        rows = self._bulk.rows(texts, TextRow, ("id",), absent)
        whole = [row for row in rows if row.body]
        self._contents.update(zip((row.id for row in whole), unpack_texts([row.body for row in whole]), strict=True))
        if in_pieces := {row.id: unpack_numbers(row.held) for row in rows if not row.body}:
            self._pieces.update(in_pieces)
            self.fetch(set[int]().union(*in_pieces.values()))

    def text(self, fingerprint: int) -> str | None:
        if fingerprint >= 2**63:
            return None
        if fingerprint not in self._contents and fingerprint not in self._pieces:
            self.fetch([fingerprint])
        if pieces := self._pieces.get(fingerprint):
            return self.joined(pieces).decode()
        return self._contents[fingerprint].decode() if fingerprint in self._contents else None

    def joined(self, pieces: Sequence[int]) -> bytes:
        self.fetch(pieces)
        return b"".join(map(self._contents.__getitem__, pieces))


class TextChanges:
    """One transaction's changes. What was offered but ends up unheld is not stored."""

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._stored: set[int] = set()
        self._offered: dict[int, str] = {}
        self._pieces: dict[int, tuple[bytes, Sequence[int]]] = {}  # each with the texts that it holds
        self._refs: Counter[int] = Counter()

    def look_up(self, ids: Collection[int]) -> None:
        self._stored.update(key for (key,) in self._bulk.select(texts, ("id",), ("id",), list(zip(ids))))

    def is_stored(self, text_id: int) -> bool:
        """The id must have been looked up."""
        return text_id in self._stored

    def offer(self, text_id: int, text: str) -> None:
        self._offered[text_id] = text

    def offer_piece(self, data: bytes, text_ids: Sequence[int] = ()) -> int:
        """Returns the id of the piece. As long as it is stored, it holds the texts."""
        key = piece_id(data + pack_numbers(text_ids) if text_ids else data)
        self._pieces.setdefault(key, (data, text_ids))
        return key

    def hold(self, ids: Iterable[int]) -> None:
        self._refs.update(ids)

    def release(self, ids: Iterable[int]) -> None:
        self._refs.subtract(ids)

    def save(self) -> None:
        contents, held = self._take_new_pieces()  # those of nodes, which may hold new texts
        for key in [key for key in self._offered if self._refs[key] and key not in self._stored]:
            if len(text := self._offered[key].encode()) < LONG_TEXT_BYTES:
                contents[key] = text
            else:
                self.hold(pieces := list(map(self.offer_piece, cut_text(text))))
                held[key] = pack_numbers(pieces)
        contents |= self._take_new_pieces()[0]
        bodies = dict(zip(contents, pack_texts(list(contents.values())), strict=True))
        changes = self._refs
        while changes := Counter({key: change for key, change in changes.items() if change}):
            rows = [
                TextRow(key, change, bodies.get(key, b""), held.get(key) or None) for key, change in changes.items()
            ]
            self._bulk.insert(texts, rows, _ADD_REFS)
            changes = self._delete_unheld([key for key, change in changes.items() if change < 0])

    def _take_new_pieces(self) -> tuple[dict[int, bytes], dict[int, bytes]]:
        """The contents of the offered pieces that are not stored, and what each holds."""
        self.look_up(self._pieces)
        new = {key: piece for key, piece in self._pieces.items() if key not in self._stored}
        self._pieces = {}
        self._stored.update(new)
        for _, text_ids in new.values():
            self.hold(text_ids)
        return {key: data for key, (data, _) in new.items()}, {key: pack_numbers(ids) for key, (_, ids) in new.items()}

    def _delete_unheld(self, ids: list[int]) -> Counter[int]:
        """Returns the references that go with the deleted rows."""
        unheld = self._bulk.select(texts, ("id", "held"), ("id", "refs"), [(key, 0) for key in ids])
        self._bulk.delete(texts, [(key,) for key, _ in unheld])
        changes: Counter[int] = Counter()
        for _, held in unheld:
            changes.subtract(unpack_numbers(held))
        return changes
