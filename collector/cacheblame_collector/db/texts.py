"""The table `texts`: each text and piece once for a project, with a count of the rows that hold it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set

from cacheblame_collector.db.bulk import Bulk, added, update_with
from cacheblame_collector.db.codecs import pack_numbers, pack_texts, unpack_numbers, unpack_texts
from cacheblame_collector.db.pieces import LONG_TEXT_BYTES, cut_text, groups, piece_id
from cacheblame_collector.db.rows import TextRow
from cacheblame_collector.db.tables import texts

_ADD_REFS = update_with(texts, **added("refs"))


class TextLoader:
    """Reads texts and pieces, and remembers their rows for the length of a transaction."""

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._contents: dict[int, bytes] = {}
        self._pieces: dict[int, tuple[int, ...]] = {}  # of the rows that only list pieces

    def fetch(self, ids: Iterable[int]) -> None:
        """Reads those that are stored, with their pieces."""
        if not (absent := [(key,) for key in set(ids) if key not in self._contents and key not in self._pieces]):
            return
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
        return self._joined(pieces)

    def _joined(self, pieces: Sequence[int]) -> bytes:
        contents = self._contents
        return b"".join([contents[key] if key in contents else self._joined(self._pieces[key]) for key in pieces])


class TextChanges:
    """One transaction's changes. What was offered but ends up unheld is not stored."""

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._stored: set[int] = set()
        self._offered: dict[int, str] = {}
        self._pieces: dict[int, tuple[bytes, Sequence[int]]] = {}  # each with what it holds
        self._refs: Counter[int] = Counter()

    def look_up(self, ids: Collection[int]) -> None:
        self._stored.update(key for (key,) in self._bulk.select(texts, ("id",), ("id",), list(zip(ids))))

    def not_stored(self, ids: Set[int]) -> Set[int]:
        """The ids must have been looked up."""
        return ids - self._stored

    def held_by(self, pieces: Iterable[int]) -> set[int]:
        rows = self._bulk.select(texts, ("held",), ("id",), list(zip(set(pieces))))
        return {key for (held,) in rows for key in unpack_numbers(held)}

    def offer(self, texts: Mapping[int, str]) -> None:
        self._offered.update(texts)

    def offer_pieces(self, pieces: Iterable[bytes]) -> list[int]:
        """Returns ids that lead to them in order. Many go in lists, so that a new version need not name them all."""
        ids = list(map(self.offer_piece, pieces))
        parts = [ids[part] for part in groups(ids)]
        return [self.offer_piece(b"", part) if len(part) > 1 else part[0] for part in parts]

    def offer_piece(self, data: bytes, held: Sequence[int] = ()) -> int:
        """Returns the id of the piece. It holds the texts of its nodes or, if it has no data, other pieces."""
        key = piece_id(data + pack_numbers(held) if held else data)
        self._pieces[key] = data, held
        return key

    def hold(self, ids: Iterable[int]) -> None:
        self._refs.update(ids)

    def release(self, ids: Iterable[int]) -> None:
        self._refs.subtract(ids)

    def save(self) -> None:
        contents: dict[int, bytes] = {}
        held: dict[int, bytes] = {}
        self._take_new_pieces(contents, held)  # those of nodes, which may hold new texts
        for key in [key for key in self._offered if self._refs[key] and key not in self._stored]:
            if len(text := self._offered[key].encode()) < LONG_TEXT_BYTES:
                contents[key] = text
            else:
                self.hold(pieces := self.offer_pieces(cut_text(text)))
                held[key] = pack_numbers(pieces)
        self._take_new_pieces(contents, held)
        bodies = dict(zip(contents, pack_texts(list(contents.values())), strict=True))
        changes = self._refs
        while changes := Counter({key: change for key, change in changes.items() if change}):
            rows = [TextRow(key, change, bodies.get(key, b""), held.get(key)) for key, change in changes.items()]
            self._bulk.insert(texts, rows, _ADD_REFS)
            changes = self._delete_unheld([key for key, change in changes.items() if change < 0])

    def _take_new_pieces(self, contents: dict[int, bytes], held: dict[int, bytes]) -> None:
        """Adds the contents of the offered pieces that are not stored, and what each holds."""
        self.look_up(self._pieces)
        for key in self._pieces.keys() - self._stored:
            data, ids = self._pieces[key]
            if data:
                contents[key] = data
            if ids:
                held[key] = pack_numbers(ids)
                self.hold(ids)
        self._stored.update(self._pieces)
        self._pieces = {}

    def _delete_unheld(self, ids: list[int]) -> Counter[int]:
        """Returns the references that go with the deleted rows."""
        unheld = self._bulk.select(texts, ("id", "held"), ("id", "refs"), [(key, 0) for key in ids])
        self._bulk.delete(texts, [(key,) for key, _ in unheld])
        changes: Counter[int] = Counter()
        for _, held in unheld:
            changes.subtract(unpack_numbers(held))
        return changes
