"""Long message texts are fingerprinted in pieces."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cacheblame.model.chunks import common_start, pack_chunks, pack_pieces, sized_checksums
from cacheblame.model.prompt import node_id
from tests.support.scenes import Scene, text


@given(unit=st.text(min_size=1, max_size=300), length=st.integers(2_000, 5_000))
def test_pieces_cover_the_text_and_none_is_short_enough_to_guess(unit, length):
    sizes = [size for _, size in sized_checksums(pack_pieces((unit * length)[:length]))]
    assert sum(sizes) == length
    assert 256 <= min(sizes) <= max(sizes) <= 1_024


def test_a_passage_has_mostly_the_same_pieces_whatever_comes_before_it():
    scene = Scene()
    passage = scene.prose(30_000)
    first, second = (set(sized_checksums(pack_pieces(scene.prose(size) + passage))) for size in (300, 4_000))
    assert sum(size for _, size in first & second) > 27_000


def test_only_long_user_text_has_pieces_and_they_leave_node_ids_alone():
    scene = Scene()
    agent = scene.agent()
    agent.messages[0]["content"].append(text(scene.prose(3_000)))
    agent.chat(100, answer=scene.prose(3_000))
    agent.step()
    [snapshot] = scene.snapshots("none")
    assert [block.path for block in snapshot.messages.all_blocks() if block.pieces] == ["messages[0].content[1]"]
    *_, first = snapshot.messages.ancestry()
    assert first.id == node_id(0, tuple(replace(block, pieces=b"") for block in first.blocks))


def test_the_common_start_is_in_whole_chunks():
    ours, theirs = pack_chunks("a\nb\nc\n"), pack_chunks("a\nb\nd\ne\n")
    assert [common_start(ours, other) for other in (theirs, ours, b"")] == [12, 18, 0]
