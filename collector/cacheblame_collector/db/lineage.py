"""Groups the requests that have no `conversation` tag: each joins the conversation of the request that it continues.

A request is continued by only one other, unless its model turn is too particular to have come about twice. So fifty
users who open with "Hi" are fifty conversations. In doubt a new conversation is started, because deleting one must
never delete a stranger's requests.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Position, Snapshot
from cacheblame_collector.db import tables
from cacheblame_collector.db.columns import POSITION, storable
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.rows import IndexEntry

_TURNS = 3  # a request's own and two before it, which nearly always lead to the request that it continues
_MAX_TURNS = 100  # are looked up if those do not, as after a run of lost calls
_PARTICULAR_SIZE = 200  # characters of a model turn
_MAX_CANDIDATES = 200  # the latest stored requests with one key


class Lineage(NamedTuple):
    """Columns of `requests`."""

    conversation: str
    turn_key: int | None = None
    previous_turn_key: int | None = None


class _Turn(NamedTuple):
    """A place in the messages where a request ended, or may have."""

    key: int  # of the model turn before it if that is particular, which survives edits elsewhere. Otherwise `prefix`
    prefix: int
    weight: int


class _Known(NamedTuple):
    time_us: int
    conversation: str
    prefix: int


def lineages(loader: Loader, snapshots: Sequence[Snapshot]) -> list[Lineage]:
    found = [Lineage(storable(snapshot.tags.get("conversation", ""))) for snapshot in snapshots]
    untagged = {index: each.all_messages for index, each in enumerate(snapshots) if not found[index].conversation}
    if not any(untagged.values()):
        return found
    loader.nodes.fetch(list(loader.nodes.rows), depth=2 * _TURNS)
    turns = {index: list(islice(_turns(node), _TURNS)) for index, node in untagged.items() if node and node.id}
    requests = _Requests(loader)
    requests.read(turn.key for each in turns.values() for turn in each)
    arriving = {own.key for own, *_ in turns.values()}
    for index, (_, *before) in turns.items():
        if not any(turn.key in arriving or requests.any_ended_at(turn) for turn in before):
            earlier = islice(_turns(untagged[index] or EMPTY), _TURNS, _MAX_TURNS)
            # So far back, a few words that many conversations open with are no evidence.
            turns[index] += [turn for turn in earlier if turn.weight >= _PARTICULAR_SIZE]
    requests.read(turn.key for each in turns.values() for turn in each[_TURNS:])
    for index in sorted(turns, key=lambda index: snapshots[index].position):
        snapshot, (own, *before) = snapshots[index], turns[index]
        name = requests.continued(snapshot.time_us, before) or requests.awaiting(snapshot.time_us, own)
        name = name or f"~{fingerprint((snapshot.id, own.prefix)):016x}"
        found[index] = Lineage(name, own.key, before[0].key if before else None)
        requests.add(snapshot.time_us, own.prefix, found[index])
    return found


class _Requests:
    """The untagged requests that end at one of the keys, or continue from one."""

    def __init__(self, loader: Loader) -> None:
        self._bulk, self._keys, self._positions = loader.bulk, set[int](), set[Position]()
        self._ending: dict[int | None, list[_Known]] = defaultdict(list)
        self._continuing: dict[int | None, dict[str, int]] = defaultdict(dict)  # times by conversation

    def read(self, keys: Iterable[int]) -> None:
        unread = set(keys) - self._keys
        if not unread:
            return
        positions: set[Position] = set()
        for column in ("turn_key", "previous_turn_key"):
            latest = f"FROM requests WHERE project = :project AND {column} = c0 ORDER BY time_us DESC"
            lists = self._bulk.entries(IndexEntry, f"{latest} LIMIT {_MAX_CANDIDATES}", list(zip(unread)))
            positions.update(entry.position for entries in lists for entry in entries)
        columns = ("time_us", "prompt", *Lineage._fields)
        for time_us, prefix, *lineage in self._bulk.select(
            tables.requests, columns, POSITION, positions - self._positions
        ):
            self.add(time_us, prefix, Lineage(*lineage))
        self._keys |= unread
        self._positions |= positions

    def any_ended_at(self, turn: _Turn) -> bool:
        return bool(self._ending.get(turn.key))

    def add(self, time_us: int, prefix: int, lineage: Lineage) -> None:
        self._ending[lineage.turn_key].append(_Known(time_us, lineage.conversation, prefix))
        self._continuing[lineage.previous_turn_key][lineage.conversation] = time_us

    def continued(self, time_us: int, turns: Sequence[_Turn]) -> str | None:
        """The conversation of the latest request that ended at one of these turns."""
        for turn in turns:
            earlier = [each for each in self._ending[turn.key] if each.time_us <= time_us]
            unedited = [each for each in earlier if each.prefix == turn.prefix]
            if unanswered := [each for each in unedited if each.conversation not in self._continuing[turn.key]]:
                return max(unanswered).conversation
            names = {each.conversation for each in unedited or earlier}
            if turn.key != turn.prefix and len(names) == 1:  # a fork, a second try or an edited history
                return names.pop()
        return None

    def awaiting(self, time_us: int, turn: _Turn) -> str | None:
        """The conversation of a request that continues this one, but arrived before it."""
        later = self._continuing[turn.key]
        if not later or (turn.key != turn.prefix and self._ending[turn.key]):
            return None
        orphans = later.keys() - {each.conversation for each in self._ending[turn.key]}
        return min(((later[name], name) for name in orphans if later[name] >= time_us), default=(0, None))[1]


def _turns(messages: Node) -> Iterator[_Turn]:
    """Latest first. The last is the opening, before any model turn."""
    end, output = messages, list[Block]()
    for node in messages.ancestry():
        if node.blocks and node.blocks[-1].role == "assistant":
            output += node.blocks
        elif output:
            particular = any(block.call for block in output) or sum(block.size for block in output) >= _PARTICULAR_SIZE
            said = [block.fingerprint for block in output if block.kind != "thinking"]
            yield _Turn(fingerprint(said) if particular and said else end.prefix, end.prefix, end.weight)
            end, output = node, []
    yield _Turn(end.prefix, end.prefix, end.weight)
