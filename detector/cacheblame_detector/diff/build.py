"""Builds the diff of two requests: a part for each setting, tool and block that differs, in cache order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from msgspec.structs import replace

from cacheblame.model.prompt import Block, Node, Section
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.diff.alignment import Split, identity, split
from cacheblame_detector.diff.blocks import PartMaker, TextOf, outline
from cacheblame_detector.diff.compare import comparable, model_changes, scope_changes, setting_changes
from cacheblame_detector.diff.parts import Detail, Diff, Part
from cacheblame_detector.diff.sequences import changed_runs

_Pair = tuple[Block | None, Block | None]
_Parts = Iterator[Part | None]

# In a short diff, where a rewritten history must not bury the first change.
_MAX_MESSAGE_PARTS = 10
_MAX_MESSAGE_LINES = 40
_MAX_WHOLE_BLOCK_LINES = 12  # enough to recognise a block that came or went
_NEAR_BLOCKS = 50  # how far the later form of a block is looked for


def build_diff(old: Snapshot, new: Snapshot, text: TextOf, detail: Detail = "short") -> Diff:
    """Empty where nothing differs. Turns that were only appended do not differ: see `appended_blocks`."""
    make = PartMaker(text, detail)

    def section(name: Section, parts: Callable[[Split, PartMaker], _Parts]) -> Iterable[Part | None]:
        pair = comparable(old, new, name)
        return parts(split(*pair), make) if pair else ()

    return _with_hunks(
        [
            *map(make.setting, (*model_changes(old, new), *scope_changes(old, new))),
            *section("tools", _tools),
            *section("system", _system),
            *map(make.setting, setting_changes(old, new)),
            *section("messages", _messages),
            *(make.block(*pair, "prefill") for pair in _pair_up(*_prefills(old, new))),
        ]
    )


def appended_blocks(old: Snapshot, new: Snapshot) -> list[Block]:
    """The blocks of the turns that `new` adds to the conversation of `old`."""
    pair = comparable(old, new, "messages")
    if not pair or _prefills(old, new)[0]:
        return []
    parted = split(*pair)
    return parted.new[len(_edited(parted).new) :]


def diff_of_added(blocks: Sequence[Block], text: TextOf, detail: Detail = "short") -> Diff:
    return _with_hunks(_message_parts([(None, block) for block in blocks], PartMaker(text, detail)))


def _with_hunks(parts: Iterable[Part | None]) -> Diff:
    return tuple(part for part in parts if part and part.hunks)


def _tools(parted: Split, make: PartMaker) -> _Parts:
    old, new = ({block.name: block for block in blocks} for blocks in (parted.old, parted.new))
    if [name for name in old if name in new] != [name for name in new if name in old]:
        yield make.lines("tools", list(old), list(new), f"reordered, from tools[{parted.count}] on")
    for name in new | old:
        before, after = old.get(name), new.get(name)
        if not (before and after and before.fingerprint == after.fingerprint):
            yield make.block(before, after)


def _system(parted: Split, make: PartMaker) -> _Parts:
    if _is_permutation(parted):
        yield _reordered("system", parted, make)
        return
    for run in changed_runs(_keys(parted.old), _keys(parted.new)):
        for pair in zip_longest(parted.old[run.old_start : run.old_end], parted.new[run.new_start : run.new_end]):
            yield make.block(*pair)


def _messages(parted: Split, make: PartMaker) -> _Parts:
    parted = _edited(parted)
    if _is_permutation(parted):
        yield _reordered("messages", parted, make)
    else:
        yield from _message_parts(list(_pair_up(parted.old, parted.new)), make)


def _edited(parted: Split) -> Split:
    """Without the turns that were appended."""
    if [block.fingerprint for block in parted.new[: len(parted.old)]] == [block.fingerprint for block in parted.old]:
        return replace(parted, new=parted.new[: len(parted.old)])  # nothing differs, or only roles do
    return parted.before_new_turns()


def _message_parts(pairs: list[_Pair], make: PartMaker) -> _Parts:
    shown = _MAX_MESSAGE_PARTS if make.detail == "short" else len(pairs)
    for old, new in pairs[:shown]:
        yield make.block(old, new, most=_MAX_MESSAGE_LINES if old and new else _MAX_WHOLE_BLOCK_LINES)
    if rest := pairs[shown:]:
        removed, added = ([outline(block) for pair in rest if (block := pair[side])] for side in (0, 1))
        listed = make.lines("messages", removed, added, f"{len(rest)} more blocks differ", _MAX_MESSAGE_LINES)
        yield replace(listed, shortened=True)


def _prefills(old: Snapshot, new: Snapshot) -> tuple[Sequence[Block], Sequence[Block]]:
    """`comparable` leaves out the prefill of `old`. It is a difference only if `new` asks for the same answer."""
    pair = comparable(old, new, "messages")
    if not (pair and old.messages) or pair[0] == old.messages:
        return (), ()
    prefill = _prefill(pair[1])
    return (old.messages.blocks, prefill) if pair[1].count - len(prefill) == pair[0].count else ((), ())


def _prefill(messages: Node) -> Sequence[Block]:
    return messages.blocks if messages.blocks and messages.blocks[-1].role == "assistant" else ()


def _pair_up(old: Sequence[Block], new: Sequence[Block]) -> Iterator[_Pair]:
    """Each block that differs, with its earlier form if it has one."""
    for run in changed_runs(_keys(old), _keys(new)):
        added = list(new[run.new_start : run.new_end])
        for block in old[run.old_start : run.old_end]:
            successor = next((other for other in added[:_NEAR_BLOCKS] if _succeeds(block, other, added)), None)
            if successor:
                added.remove(successor)
            yield block, successor
        yield from ((None, block) for block in added)


def _succeeds(old: Block, new: Block, added: list[Block]) -> bool:
    if old.call:
        return identity(old) == identity(new) or (old.path, old.kind) == (new.path, new.kind)
    return old.fingerprint == new.fingerprint or (new is added[0] and (old.kind, old.role) == (new.kind, new.role))


def _keys(blocks: Sequence[Block]) -> list[tuple[int, str]]:
    return [(block.fingerprint, block.role) for block in blocks]


def _is_permutation(parted: Split) -> bool:
    return len(parted.old) > 1 and sorted(_keys(parted.old)) == sorted(_keys(parted.new))


def _reordered(name: str, parted: Split, make: PartMaker) -> Part:
    names = dict(zip(_keys(parted.old), map(outline, parted.old), strict=True))
    before, after = ([names[key] for key in _keys(blocks)] for blocks in (parted.old, parted.new))
    return make.lines(name, before, after, "reordered")
