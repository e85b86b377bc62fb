"""Derives budget events: what floods a context, and what is done to shrink it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from cacheblame.model.events import BudgetEvent, EventKind, Limits
from cacheblame.model.fingerprints import fingerprint
from cacheblame.model.prompt import EMPTY, Block, Node
from cacheblame.model.snapshot import Snapshot
from cacheblame_detector.baseline.relation import was_compacted
from cacheblame_detector.baseline.search import Baseline
from cacheblame_detector.diff.alignment import Split, lineages, split
from cacheblame_detector.diff.compare import comparable
from cacheblame_detector.diff.offsets import describe
from cacheblame_detector.pricing.prices import Prices


def budget_events(new: Snapshot, baseline: Baseline | None, prices: Prices, limits: Limits) -> tuple[BudgetEvent, ...]:
    """Only what the baseline did not already show."""
    old = baseline.snapshot if baseline else None
    continued = old if baseline and baseline.is_continued else None
    events: list[BudgetEvent] = []
    if new.tools and not (old and old.tools and old.tools.id == new.tools.id):
        events += _descriptions(split((old and old.tools) or EMPTY, new.tools).new, limits)
    if new.messages and not (new.partial and _are_ordinary(new.messages.all_blocks(), limits)):
        pair = comparable(old, new, "messages") if old else None
        parted = split(pair[0] if pair else EMPTY, new.messages)
        if not (_only_adds_turns(parted) and _are_ordinary(parted.new, limits)):
            events += _results(new, new.messages, parted, continued is not None, limits)
    if event := _near_limit(new, continued, prices, limits):
        events.append(event)
    if event := _compaction(new, continued if baseline and baseline.relation != "source" else None):
        events.append(event)
    return tuple(events)


def context_tokens(snapshot: Snapshot) -> int | None:
    """Input, reads, writes and output together."""
    if snapshot.summed and not snapshot.steps:
        return None
    usage = snapshot.closing_usage
    prompt = usage.prompt_tokens
    return prompt + (usage.output_tokens or 0) if prompt else None


def compaction_line(snapshot: Snapshot, prices: Prices, limits: Limits) -> int | None:
    return _compaction_line(snapshot, context_tokens(snapshot) or 0, prices, limits)


def _compaction_line(snapshot: Snapshot, tokens: int, prices: Prices, limits: Limits) -> int | None:
    window = prices.context_window(snapshot, tokens) or limits.context_window_tokens or 0
    line = limits.compaction_line(window, snapshot.max_tokens)
    return line if line > 0 else None


def composition(snapshot: Snapshot) -> dict[str, int] | None:
    """The weight of each part of the context."""
    messages = snapshot.all_messages
    if not messages:
        return None
    return {
        "system": (snapshot.system or EMPTY).weight,
        "tools": (snapshot.tools or EMPTY).weight,
        "history": messages.weight - messages.result_weight,
        "results": messages.result_weight,
    }


def _descriptions(tools: list[Block], limits: Limits) -> Iterator[BudgetEvent]:
    for tool in tools:
        if tool.text_length > limits.tool_description:
            yield _event("tool_description_oversized", tool, tool.fingerprint, limit=limits.tool_description)


def _only_adds_turns(parted: Split) -> bool:
    return not parted.old and (not parted.count or not parted.new or parted.new[0].role == "assistant")


def _are_ordinary(added: list[Block], limits: Limits) -> bool:
    """Whether newly added turns are within every limit, as nearly all are."""
    total = 0
    for block in added:
        if block.kind == "tool_result":
            if block.saved or not 0 < block.text_length <= limits.tools.get(block.name, limits.tool_result):
                return False
            total += block.text_length
    return total <= limits.message


def _results(new: Snapshot, messages: Node, parted: Split, continued: bool, limits: Limits) -> Iterator[BudgetEvent]:
    if not any(block.kind == "tool_result" for block in parted.new):
        return
    conversation = new.tags.get("conversation")
    replaced = _replaced_results(parted) if continued and parted.old else {}
    unchanged = {block.fingerprint for block in parted.old}
    fresh = False
    for index, (result, lineage) in enumerate(zip(parted.new, lineages(parted.new), strict=True)):
        if result.kind == "tool_result" and result.fingerprint not in unchanged:
            earlier = replaced.get(index)
            fresh |= not earlier
            limit = limits.tools.get(result.name, limits.tool_result)
            if earlier or result.saved or not 0 < result.text_length <= limit:
                version = (result.call if earlier else lineage, result.fingerprint, conversation)
                yield from _result_events(result, earlier, version, limit)
    if fresh and messages.result_weight > limits.message:
        yield from _turns(messages, parted.count, conversation, limits)


def _result_events(result: Block, earlier: Block | None, version: object, limit: int) -> Iterator[BudgetEvent]:
    if earlier:
        yield _event("tool_result_rewritten", result, version, limit=earlier.text_length)
    elif result.text_length > limit:
        yield _event("tool_result_oversized", result, version, limit=limit)
    elif not result.text_length and not result.media:
        yield _event("tool_result_empty", result, version)
    if result.saved and not (earlier and earlier.saved):
        # The identity that cacheblame.budget reports, so that the two count once.
        yield _event("tool_result_persisted", result, result.call or version, limit=limit)


def _replaced_results(parted: Split) -> dict[int, Block]:
    """The earlier versions of the results that now have other content, by their index in the new blocks."""
    now = {block.fingerprint for block in parted.new}
    ids = Counter(block.call for block in parted.old + parted.new if block.kind == "tool_result")

    def results(blocks: list[Block]) -> Iterator[tuple[int, object]]:
        for index, (block, lineage) in enumerate(zip(blocks, lineages(blocks), strict=True)):
            if block.kind == "tool_result":
                # An id that each side has once names one call, even if that call was edited too.
                yield index, block.call if block.call and ids[block.call] == 2 else lineage

    gone = defaultdict(list)
    for index, call in results(parted.old):
        if parted.old[index].fingerprint not in now:
            gone[call].append(parted.old[index])
    before = {block.fingerprint for block in parted.old}
    changed = ((index, call) for index, call in results(parted.new) if parted.new[index].fingerprint not in before)
    return {index: gone[call].pop(0) for index, call in changed if gone[call]}


def _turns(messages: Node, known: int, conversation: str | None, limits: Limits) -> Iterator[BudgetEvent]:
    """Results between two model turns are one message to the API, however many the application sent."""
    blocks: list[Block] = []
    for node in messages.ancestry():
        if node.count <= known and any(block.role == "assistant" for block in node.blocks):
            break
        blocks += reversed(node.blocks)
    for _, turn in groupby(reversed(blocks), key=lambda block: block.role == "assistant"):
        results = [block for block in turn if block.kind == "tool_result"]
        size = sum(block.text_length for block in results)
        if size > limits.message:
            largest = max(results, key=lambda block: block.text_length)
            turn_id = (results[0].call or results[0].fingerprint, conversation)
            yield _event("message_oversized", largest, turn_id, size=min(size, 2**31 - 1), limit=limits.message)


def _event(
    kind: EventKind, block: Block, subject: object, size: int | None = None, limit: int | None = None
) -> BudgetEvent:
    return BudgetEvent(
        kind=kind,
        tool=block.name or None,
        location=describe(block)[:256],
        size=block.text_length if size is None else size,
        limit=limit,
        identity=fingerprint((kind, subject)),
    )


def _near_limit(new: Snapshot, old: Snapshot | None, prices: Prices, limits: Limits) -> BudgetEvent | None:
    size = context_tokens(new)
    before = context_tokens(old) if old else 0
    if size is None or before is None or size <= before:
        return None
    line = _compaction_line(new, size, prices, limits)
    if line is None or not before <= line < size:
        return None
    return BudgetEvent(kind="context_near_limit", size=min(size, 2**31 - 1), limit=line)


def _compaction(new: Snapshot, old: Snapshot | None) -> BudgetEvent | None:
    # A provider that clears old results says so again on every later request.
    if old and old.compaction_level == new.compaction_level == "api_microcompact":
        return None
    if new.compacted or (old and was_compacted(old, new)):
        size = context_tokens(old) if old else None
        return BudgetEvent(kind="compaction", level=new.compaction_level, size=size and min(size, 2**31 - 1))
    return None
