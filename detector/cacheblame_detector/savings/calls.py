"""A request as replay sees it, and which earlier request it continues."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice

import msgspec

from cacheblame.model.prompt import EMPTY, Node, extend_prefix
from cacheblame.model.snapshot import Snapshot, Usage
from cacheblame_detector.pricing.billed_usage import billed_usage
from cacheblame_detector.pricing.prices import Prices
from cacheblame_detector.pricing.rates import Rates

# Where the price is unknown, plans are ranked at the usual proportions between the rates.
TYPICAL_RATES = Rates(input=1.0, output=0.0, read=0.1, write=1.25, write_1h=2.0, write_12h=2.5)
# An entry can be read once the response begins. Sources record only when it ends.
_FIRST_TOKEN_SECONDS = 1.0
_DISTINCTIVE_SIZE = 40  # a shorter answer, such as "Done.", is given in many conversations
_COMPACTED_SHARE = 0.7  # a prompt that shrinks to less than this was summarised, not edited
_MAX_ADDED = 200  # messages from one request to the next; this bounds the search


class ReplayCall(msgspec.Struct):  # with gc=False, freeing a long chain of them would overflow the stack
    snapshot: Snapshot
    rates: Rates
    seconds: float  # when it started
    readable_at: float  # from when what it writes can be read
    tokens: int  # of its prompt
    read: int
    cached: int  # read and written
    cost: float  # what its prompt really cost
    previous: "ReplayCall | None" = None  # the request that it continues
    edited: bool = False  # it holds that request's messages in another form
    drops_last: bool = False  # it holds them without their last block, which was meant for one request only
    added: int = 0  # how many messages it adds to them
    opening: Node = EMPTY  # its messages before the model's first turn
    warm: int = 0  # its read, if no request before it here could have cached that much: other traffic did
    index: int = 0  # among the calls that are replayed with it

    @classmethod
    def of(cls, snapshot: Snapshot, rates: Rates) -> "ReplayCall":
        usage = snapshot.steps[0] if snapshot.steps else billed_usage(snapshot)
        seconds = delay = 0.0  # without times, nothing expires and nothing races
        if not snapshot.untimed_capture:
            seconds, delay = snapshot.time_us / 1e6, min((snapshot.duration_ms or 0) / 1e3, _FIRST_TOKEN_SECONDS)
        read = usage.cache_read_tokens or 0
        cached = read + (usage.cache_write_tokens or 0)
        return cls(
            snapshot, rates, seconds, seconds + delay, usage.prompt_tokens, read, cached, input_cost(usage, rates)
        )

    @property
    def messages(self) -> Node:
        return self.snapshot.messages or EMPTY

    def is_compaction_of(self, earlier: "ReplayCall") -> bool:
        return self.snapshot.compacted or self.tokens < _COMPACTED_SHARE * earlier.tokens


def billed_rates(snapshot: Snapshot, prices: Prices) -> Rates | None:
    """The known rates, in proportion to what the provider says that it charged, if it says."""
    rates = prices.rates(snapshot)
    if rates and snapshot.reported_cost_usd and (listed := rates.cost_usd(billed_usage(snapshot))):
        return Rates(*(rate * (prices.cost_usd(snapshot) or listed) / listed for rate in rates))
    return rates


def input_cost(usage: Usage, rates: Rates) -> float:
    return (rates.cost_usd(usage) or 0.0) - (usage.output_tokens or 0) * rates.output


def link_by_messages(calls: Sequence[ReplayCall]) -> None:
    """Finds the request that each one continues: by its messages, or if they were edited, by its last model turn."""
    by_prefix: dict[object, ReplayCall] = {}
    by_turn: dict[object, ReplayCall] = {}
    for index, call in enumerate(calls):
        conversation = call.snapshot.tags.get("conversation")
        call.index, call.previous, call.edited, call.drops_last = index, None, False, False
        turns: list[tuple[int, object]] = []  # latest first: how many messages from its start on, and its key
        in_turn = False
        for back, node in enumerate(islice(call.messages.ancestry(), _MAX_ADDED)):
            is_model = bool(node.blocks) and node.blocks[-1].role == "assistant"
            if back and (earlier := by_prefix.get((conversation, node.prefix))):
                call.previous, call.added, call.drops_last = earlier, back, earlier.messages.prefix != node.prefix
                break
            if is_model and in_turn:
                turns[-1] = (back + 1, turns[-1][1])
            elif is_model:
                turns.append((back + 1, _turn_key(node, conversation)))
                if len(turns) == 2 and (earlier := by_turn.get(turns[1][1])):
                    if not call.is_compaction_of(earlier):
                        call.previous, call.added, call.edited = earlier, turns[0][0], True
                    break
            in_turn = is_model
        extends = call.previous and not call.edited and call.previous.opening != call.previous.messages
        call.opening = call.previous.opening if call.previous and extends else _opening(call.messages)
        by_prefix[conversation, call.messages.prefix] = call
        if len(blocks := call.messages.blocks) > 1 and blocks[-1].kind == "text":
            by_prefix[conversation, reduce(extend_prefix, blocks[:-1], (call.messages.parent or EMPTY).prefix)] = call
        if turns and turns[0][1]:
            by_turn.setdefault(turns[0][1], call)


def link_by_names(calls: Sequence[ReplayCall]) -> None:
    """For sources without messages: by the response that a request names, or else by its conversation."""
    by_id: dict[str, ReplayCall] = {}
    latest: dict[object, ReplayCall] = {}
    for index, call in enumerate(calls):
        snapshot, tags = call.snapshot, call.snapshot.tags
        conversation = (tags["conversation"], tags.get("agent")) if "conversation" in tags else None
        call.index, call.previous = index, by_id.get(snapshot.parent_id) or latest.get(conversation)
        by_id[snapshot.id] = call
        if conversation:
            latest[conversation] = call


def _turn_key(node: Node, conversation: str | None) -> object:
    block = node.blocks[-1]
    is_distinctive = conversation or block.call or block.size >= _DISTINCTIVE_SIZE
    return (conversation, block.fingerprint) if is_distinctive else None


def _opening(messages: Node) -> Node:
    opening = messages
    for node in messages.ancestry():
        if node.blocks and node.blocks[-1].role == "assistant":
            opening = node.parent or EMPTY
    return opening
