"""Finds what the versions of a text have in common, from the checksums of their lines or pieces alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from statistics import median_low
from typing import NamedTuple

from cacheblame.model.chunks import CHUNK_BYTES, common_start, pack_whole, place_of, sized_checksums
from cacheblame.model.prompt import Block

_STABLE_SHARE = 0.8  # text in this share of the versions is stable: an edit or an odd request does not spoil it
_COMMON_CUTS = 6
_SAMPLE = 200
_MAX_AT_AN_EDGE = 1_280  # characters: two of the longest pieces
_HIDDEN_AT_AN_EDGE = 128  # characters: half of the shortest piece
# Less text than this is not worth a marker of its own.
MIN_DOCUMENT_SIZE = 2_000


class Parts(NamedTuple):
    """One version of a text, sorted by how often its parts recur. The numbers are characters."""

    stable: int  # what nearly all versions have
    recurring: int  # a document or tenant's text that some other versions have too
    recurring_key: int  # tells that from other recurring text
    varying: int


def checksums_of(block: Block) -> bytes:
    return block.chunks or block.pieces or pack_whole(block.fingerprint, block.weight)


def shared_starts(blocks: Iterable[Block]) -> dict[int, list[tuple[int, int]]]:
    """Where blocks stop agreeing with others at the same path: by fingerprint, a key and a length for each start."""
    versions: dict[str, dict[bytes, set[int]]] = defaultdict(lambda: defaultdict(set))
    in_pieces = set()
    for block in blocks:
        if block.pieces:
            in_pieces.add(block.path)
        if packed := block.chunks or block.pieces:
            versions[block.path][packed].add(block.fingerprint)
    starts: dict[int, list[tuple[int, int]]] = {}
    for path, fingerprints in versions.items():
        ordered = sorted(fingerprints)  # which puts each next to those that it shares the most with
        lengths = [0, *(common_start(*pair) for pair in pairwise(ordered)), 0]
        common = {length for length, _ in Counter(lengths).most_common(_COMMON_CUTS)}
        sizes: dict[int, int] = {}
        for packed, own in zip(ordered, pairwise(lengths), strict=True):
            found = []
            for length in sorted(each for each in common.union(own) if 0 < each <= max(own)):
                if (key := hash(packed[:length])) not in sizes:
                    sizes[key] = place_of(packed, length)[1] + 2 * _HIDDEN_AT_AN_EDGE * (path in in_pieces)
                found.append((key, sizes[key]))
            if found:
                starts |= dict.fromkeys(fingerprints[packed], found)
    return starts


def sort_by_recurrence(versions: Mapping[int, Sequence[Block]]) -> dict[int, Parts]:
    """The parts of each version of a text. Parts that are the same text get the same length in all versions."""
    in_pieces = _share_pieces(versions.values())
    found = dict(_rough_parts(versions, in_pieces))

    def length(sightings: list[int]) -> int:
        # A piece that straddles the edge of shared text hides some of it. The longest sightings hide the least.
        longest = sorted(sightings)[len(sightings) * 9 // 10]
        return longest + _HIDDEN_AT_AN_EDGE * bool(longest) if in_pieces else median_low(sightings)

    sightings = defaultdict(list)
    for each in found.values():
        if each.recurring:
            sightings[each.recurring_key].append(each.recurring)
    documents = {key: length(lengths) for key, lengths in sightings.items()}
    usual_stable, usual_document = (
        length([each.stable for each in found.values()]),
        median_low(documents.values() or [0]),
    )
    parts = {}
    for version, each in found.items():
        whole = each.stable + each.recurring + each.varying
        room = whole - min(each.varying, _HIDDEN_AT_AN_EDGE // 2)  # what tells it from the others is not shared
        stable = min(usual_stable, room) if each.stable >= usual_stable / 2 else 0  # or else it is another prompt
        recurring, key = documents.get(each.recurring_key, 0), each.recurring_key
        if not recurring and whole - stable >= usual_document / 2:
            recurring, key = usual_document, version  # a plan cannot know that this document will not come again
        recurring = min(recurring, room - stable)
        parts[version] = Parts(stable, recurring, key if recurring else 0, whole - stable - recurring)
    return parts


def _share_pieces(versions: Iterable[Sequence[Block]]) -> bool:
    """Whether shared text ends inside blocks, where its length is known only to the piece."""
    packed = {block.pieces for blocks in islice(versions, _SAMPLE) for block in blocks}
    pieces = [piece for each in packed for piece in set(sized_checksums(each))]
    return len(set(pieces)) < len(pieces)


def _rough_parts(versions: Mapping[int, Sequence[Block]], in_pieces: bool) -> Iterator[tuple[int, Parts]]:
    texts = {version: b"".join(map(checksums_of, blocks)) for version, blocks in versions.items()}
    # What all versions begin and end with is stable, and is often nearly all. It need not be unpacked.
    start = common_start(min(texts.values()), max(texts.values()))
    end = common_start(*(extreme(packed[start:][::-1] for packed in texts.values()) for extreme in (min, max)))

    def middle(version: int) -> list[tuple[int, int]]:
        return sized_checksums(texts[version][start : len(texts[version]) - end])

    counts = Counter(checksum for version in texts for checksum in dict(middle(version)))
    for version, blocks in versions.items():
        by_count, keys = Counter[int](), dict[int, int]()
        for checksum, size in middle(version):
            if (count := counts[checksum]) < _STABLE_SHARE * len(texts):
                by_count[count] += size
                keys[count] = min(checksum, keys.get(count, checksum))
        weight = sum(block.weight for block in blocks)
        stable = max(weight - by_count.total(), 0)
        del by_count[1]
        # All parts of one document recur equally often, so the count with the most text is the document's.
        usual = max(by_count, key=by_count.__getitem__, default=0)
        # Pieces are cut in several ways at the edge of shared text, so those there recur only now and then.
        shared = sum(size for count, size in by_count.items() if in_pieces or count >= usual)
        if shared >= MIN_DOCUMENT_SIZE and by_count[usual] >= MIN_DOCUMENT_SIZE / (3 if in_pieces else 1):
            yield version, Parts(stable, shared, keys[usual], weight - stable - shared)
        else:
            edge = min(shared, _MAX_AT_AN_EDGE) * in_pieces  # more than that is other text that happens to recur
            yield version, Parts(stable + edge, 0, 0, weight - stable - edge)


def first_difference(old: Sequence[Block], new: Sequence[Block]) -> str:
    """Where two versions part, as in "system[0], line 3"."""
    for ours, theirs in zip(old, new, strict=False):
        if ours.fingerprint != theirs.fingerprint:
            if not theirs.chunks:
                return theirs.path
            length = min(common_start(ours.chunks, theirs.chunks), len(theirs.chunks) - CHUNK_BYTES)
            return f"{theirs.path}, line {place_of(theirs.chunks, length)[0]}"
    return max(old, new, key=len)[-1].path
