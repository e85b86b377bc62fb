"""Misses where the application only appended, and what it appended made the server rewrite the earlier prompt."""

from itertools import islice, pairwise, takewhile

from cacheblame.model.prompt import EMPTY, Block
from cacheblame.model.snapshot import Snapshot
from cacheblame.providers.hosts import host_kind
from cacheblame_detector.baseline.history import History
from cacheblame_detector.baseline.lineage import ReadEnd, lineage
from cacheblame_detector.diff.alignment import split
from cacheblame_detector.diff.compare import comparable, differences
from cacheblame_detector.diff.offsets import SLACK, describe, section_start, total_weight
from cacheblame_detector.results import Reason, Thresholds
from cacheblame_detector.rules import rules_for

_RECENT_STEPS = 12  # enough to see an addition come twice, with hits in between
_EVERYDAY = ("user message", "tool result")  # so common that one miss after them may be chance
_KINDS = {"text": "user message", "tool_result": "tool result"}


def documented_edit(old: Snapshot, new: Snapshot) -> Reason | None:
    """The rewrites that Anthropic documents. They can be foreseen from the requests alone."""
    rules = rules_for(new)
    if not rules.needs_markers or not (added := _added(old, new)):
        return None
    earlier = (old.messages or EMPTY).all_blocks
    image = next((block for block in added if block.media and block.kind != "document"), None)
    if image and not any(block.media for block in earlier()):
        return Reason(
            "messages_changed",
            "first image",
            "The first image of a conversation resets its cached history",
            "The request adds the conversation's first image, which makes the provider cache all messages anew",
            "Where images are likely, include one early, while the history is short.",
            describe(image),
        )
    if rules.strips_thinking and any(map(_is_user_text, added)) and (thinking := _thinking_of_last_turn(old)):
        return _thinking_dropped(new, describe(thinking))
    return None


def inferred_edit(old: Snapshot, new: Snapshot, reach: ReadEnd, history: History) -> Reason | None:
    """The rewrites that show in where the read stopped, or in a prompt that is shorter than what was sent."""
    added, read = _added(old, new), new.opening_usage.cache_read_tokens or 0
    read_weight = total_weight(new) * read / (new.opening_usage.prompt_tokens or 1)
    if _drops_thinking(old, new, added, reach, history):
        thinking = _thinking_of_last_turn(old)
        return _thinking_dropped(new, describe(thinking) if thinking else "")
    late = next((block for block in added if block.role == "system"), None)
    if late and host_kind(new.host) != "provider" and read_weight <= section_start(new, "messages") * SLACK:
        return Reason(
            "system_changed",
            "late system message",
            "The server moves late system messages to the top",
            f"A system or developer message was appended, and the read stopped before the history, so {new.host} "
            "seems to move such messages into the system prompt",
            "Have the gateway or chat template leave the message where it is, or send its text as a user message.",
            describe(late),
        )
    document = next((block for block in added if block.kind == "document"), None)
    if document and rules_for(new).needs_markers and read_weight <= section_start(new, "system") * SLACK:
        return Reason(
            "system_changed",
            "citations",
            "Adding a document resets the cached system prompt",
            "A document was appended and the system prompt was not read, as happens when it turns citations on",
            "Give every document the same citations setting, and add one early if citations will be needed.",
            describe(document),
        )
    return None


def edit_after_addition(old: Snapshot, new: Snapshot, history: History, thresholds: Thresholds) -> Reason | None:
    """Finds a kind of addition that has always been followed by a miss in this conversation, while the rest hit."""
    if not (kinds := _kinds(_added(old, new))):
        return None
    steps = [
        (_kinds(_added(before, after)), thresholds.exceeded(before.usage.prompt_tokens, _read(after)))
        for after, before in pairwise(islice(lineage(old, history), _RECENT_STEPS + 1))
    ]
    for kind, block in kinds.items():
        with_it = [missed for added, missed in steps if kind in added]
        without = [missed for added, missed in steps if kind not in added]
        # A provider's own API does not rewrite unannounced, so there the first time proves nothing either.
        needed = 2 if host_kind(new.host) == "provider" else 1 if kind in _EVERYDAY else 0
        if len(with_it) >= needed and all(with_it) and len(without) > 1 and not any(without):
            return Reason(
                "messages_changed",
                f"after {kind}",
                f"The server rewrites the prompt after each new {kind}",
                f"The history was only appended to, but each new {kind} is followed by a miss, so the server seems "
                "to rewrite the earlier prompt when one arrives",
                f"Check how the gateway or chat template renders a new {kind}, and have it leave earlier turns alone.",
                describe(block),
                (f"A new {kind} came before {len(with_it) + 1} misses, and the {len(without)} other requests hit.",),
            )
    return None


def _drops_thinking(old: Snapshot, new: Snapshot, added: list[Block], reach: ReadEnd, history: History) -> bool:
    """Whether the user spoke after the model had reasoned, and the usage shows that the reasoning is gone."""
    rules = rules_for(new)
    if old.all_messages:
        if not (any(map(_is_user_text, added)) and _thinking_of_last_turn(old)):
            return False
    elif not _starts_a_turn(new) or not (rules.family == "gpt" or rules.strips_thinking):
        return False  # the earlier blocks were not recorded, so the model must be known to do it
    if new.opening_usage.prompt_tokens < old.closing_usage.prompt_tokens and not differences(old, new):
        return bool(rules.automatic or old.all_messages or _read(new))  # else the tools may be what shrank
    turn_start = next(filter(_starts_a_turn, lineage(old, history)), None)
    return bool(reach.exact and reach.request and turn_start and reach.request.position == turn_start.position)


def _thinking_dropped(new: Snapshot, location: str) -> Reason:
    if host_kind(new.host) == "private" and rules_for(new).family == "unknown":
        fix = "Have the chat template keep earlier reasoning (preserve_thinking for Qwen), or stop sending it back."
    else:
        fix = "Use a model that keeps thinking between turns, and send reminders inside tool results."
    return Reason(
        "messages_changed",
        "thinking stripped",
        "The server drops earlier reasoning when the user speaks",
        f"A new user message made {new.model} drop the reasoning of the tool loop before it",
        fix,
        location,
    )


def _added(old: Snapshot, new: Snapshot) -> list[Block]:
    pair = comparable(old, new, "messages")
    return split(*pair).new if pair else []


def _kinds(added: list[Block]) -> dict[str, Block]:
    """What the application added, as opposed to the model, by the name that a finding gives it."""
    sent = [block for block in added if block.role != "assistant"]
    kinds = {"system message" if b.role == "system" else _KINDS.get(b.kind, b.kind): b for b in sent}
    screenshot = next((block for block in sent if block.media and block.kind == "tool_result"), None)
    return {"image": screenshot, **kinds} if screenshot else kinds


def _read(snapshot: Snapshot) -> int:
    return snapshot.opening_usage.cache_read_tokens or 0


def _is_user_text(block: Block) -> bool:
    return block.role == "user" and block.kind == "text"


def _starts_a_turn(request: Snapshot) -> bool:
    return "user_turn" in request.hints or any(map(_is_user_text, (request.messages or EMPTY).blocks))


def _thinking_of_last_turn(request: Snapshot) -> Block | None:
    """The first thinking block since the user last spoke."""
    blocks = (block for node in (request.all_messages or EMPTY).ancestry() for block in reversed(node.blocks))
    thinking = [block for block in takewhile(lambda b: not _is_user_text(b), blocks) if block.kind == "thinking"]
    return thinking[-1] if thinking else None
