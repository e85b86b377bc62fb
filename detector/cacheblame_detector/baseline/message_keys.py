"""The keys that a request's messages give: one for each place where a request may have ended, and for each turn."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from cacheblame.model.prompt import EMPTY, Block, Node, extend_prefix
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.history import prompt_key
from cacheblame_detector.diff.alignment import DISTINCTIVE_SIZE, is_model_output


class Probe(Struct, frozen=True, gc=False):
    """A key to look up, made from a request's messages up to some block, or from one model turn."""

    key: int
    is_prefix: bool
    turns_back: int  # how many model turns lie between it and the end of the messages


def probes_of(snapshot: Snapshot, messages: Node) -> Iterator[Probe]:
    """Latest first. It reads no node before it is needed, because in a collector each is a row."""
    yield Probe(prompt_key(snapshot, "prefix", messages.prefix), True, 0)
    turns_back, output, following = 0, list[Block](), None
    for node in messages.ancestry():
        if not (blocks := node.blocks):
            continue
        if blocks[-1].role == "assistant":
            output += reversed(blocks)
        else:
            if output:
                for key in _turn_keys(snapshot, output, blocks[-1].fingerprint):
                    yield Probe(key, False, turns_back)
                turns_back, output = turns_back + 1, []
            # No request ends inside a model turn, or between the results of one.
            if following and following.kind != "tool_result":
                yield Probe(prompt_key(snapshot, "prefix", node.prefix), True, turns_back)
            for prefix in _endings_within(node) if len(blocks) > 1 else ():
                yield Probe(prompt_key(snapshot, "prefix", prefix), True, turns_back)
        following = blocks[0]
    for key in _turn_keys(snapshot, output, 0):
        yield Probe(key, False, turns_back)


def _endings_within(message: Node) -> list[int]:
    """Where a request may have ended before more was added to its last message, longest first."""
    prefix, endings = (message.parent or EMPTY).prefix, []
    for block, following in pairwise(message.blocks):
        prefix = extend_prefix(prefix, block)
        if following.kind != "tool_result":
            endings.append(prefix)
    return endings[::-1]


def _turn_keys(snapshot: Snapshot, output: list[Block], question: int) -> list[int]:
    """Two keys for a model turn: one from a tool call's id and one from its content.

    The first still matches after the call is re-encoded, and the second after its id is changed. `output` is the
    turn's blocks, last first, and `question` the fingerprint of the block before them.
    """
    call = text = None
    for block in output:
        if block.call:
            call = call or block
        elif is_model_output(block):
            text = text or block
    keys = []
    if call:
        keys.append(prompt_key(snapshot, "call", call.call, call.name))
    if text and text.size >= DISTINCTIVE_SIZE:
        keys.append(prompt_key(snapshot, "turn", text.fingerprint))
    elif call:
        keys.append(prompt_key(snapshot, "turn", call.fingerprint))
    elif text:
        keys.append(prompt_key(snapshot, "turn", text.fingerprint, question))
    return keys
