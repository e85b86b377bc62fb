"""Puts a repair into words: what moves where, and what shows that it is needed. No sentence quotes a prompt."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import median

from cacheblame.model.prompt import EMPTY, Block
from cacheblame_detector.formatting import counted
from cacheblame_detector.savings.calls import ReplayCall
from cacheblame_detector.savings.repairs import Variation, moved_document_weight, scope_of, settings_of
from cacheblame_detector.savings.results import Repair
from cacheblame_detector.savings.shared_text import first_difference
from cacheblame_detector.savings.study import RECENT, Advice

Changes = Sequence[tuple[ReplayCall, ReplayCall]]
Words = tuple[str, str, str, bool]  # the title, the fix, the evidence, and whether the model will read something else

_SAMPLE = 50  # changes that are looked at to say where they usually are
_SCOPE_FIXES = {
    "prompt_cache_key": "Give all requests that share this prompt the same prompt_cache_key.",
    "upstream": "Pin these requests to one upstream provider, for example with OpenRouter's provider.order.",
}


def repair_advice(variation: Variation, repair: Repair) -> Advice:
    changes = variation.changes[repair]
    title, fix, evidence, alters_prompt = _WORDS[repair](variation, changes[-_SAMPLE:])
    often = f"{len(changes):,} of {counted(len(variation.calls), 'request')} differ in this way from the one before."
    baseline, example = changes[-1]
    return Advice(
        repair,
        title,
        fix,
        (evidence, often),
        example,
        baseline,
        alters_prompt=alters_prompt,
        source=_odd_source(variation) if repair == "stable_settings" else None,
        since_seconds=began_at([call for _, call in changes]),
    )


def padding_advice(example: ReplayCall, minimum_tokens: int, tokens: int) -> Advice:
    fix = (
        f"Add about {tokens:,} tokens of fixed text, such as examples, to the system prompt, unless a token count "
        f"shows that the text that repeats has {minimum_tokens:,} already."
    )
    evidence = f"What repeats is close to the {minimum_tokens:,} tokens under which this model caches nothing."
    title = "Lengthen the stable text to the model's minimum"
    return Advice("longer_prefix", title, fix, (evidence,), example, alters_prompt=True)


def began_at(faulty: Sequence[ReplayCall]) -> float | None:
    """When a fault began, if it was absent for much longer before that than it has been since."""
    return faulty[0].seconds if is_long_absence(faulty[0].index, faulty) else None


def is_long_absence(requests: int, faulty: Sequence[ReplayCall]) -> bool:
    """Whether so many requests in a row without a fault are more than chance."""
    longest_gap = max((new.index - old.index for old, new in pairwise(faulty)), default=0)
    return requests >= max(RECENT, 3 * longest_gap)


def _scope(variation: Variation, changes: Changes) -> Words:
    name = _usual_name(changes, scope_of)
    fix = _SCOPE_FIXES.get(name, f"Send all requests that share this prompt to one {name}.")
    return f"Keep these requests on one {name}", fix, f"Each {name} has a cache of its own.", False


def _tools(variation: Variation, changes: Changes) -> Words:
    kinds = Counter(_tool_change(_tool_blocks(old), _tool_blocks(new)) for old, new in changes)
    kind = kinds.most_common(1)[0][0]
    if kind == "order":
        fix = "Sort the tools by name before each request."
        return "Send the tools in a fixed order", fix, "The same tools come in another order.", False
    if kind == "set":
        fix = (
            "Send one fixed list of tools, sorted by name, with every request. Put a tenant or an id in a tool's "
            "arguments and not in its name, and narrow the choice in a message."
        )
        return "Send the same tools with every request", fix, "Tools are added or removed.", True
    old, new = changes[-1]
    fix = f"Make the tool definitions the same in every request, starting with {_first_edited_tool(old, new)}."
    return "Keep the tool definitions fixed", fix, "A tool's description or schema keeps changing.", True


def _system(variation: Variation, changes: Changes) -> Words:
    where = _usual(changes, lambda call: (call.snapshot.system or EMPTY).all_blocks())
    stable = int(median(parts.stable + parts.recurring for parts in variation.system_parts.values()))
    target = "to a block of its own behind the rest of the system prompt"
    if variation.varying_text_is_short and not variation.recurring_text_moves_too:
        target = "to the end of the newest user message, and keep it there as it was sent"
    elif variation.moves_to_the_end:
        target = "to the end of the request, behind the last cache marker, and leave it out of the history"
    fix = f"Move the text that varies (first at {where}) {target}."
    evidence = f"The system prompt has {stable:,} characters that repeat, but keeps changing at {where}."
    return "Move the varying text out of the system prompt", fix, evidence, True


def _settings(variation: Variation, changes: Changes) -> Words:
    name = _usual_name(changes, settings_of)
    fix = f"Send the same {name} with every request that shares this prompt. cacheblame.fork does so for side requests."
    return f"Keep {name} the same", fix, f"The {name} setting is part of the cache key.", True


def _opening(variation: Variation, changes: Changes) -> Words:
    where = _usual(changes, lambda call: call.opening.all_blocks())
    parts = variation.opening_parts.values()
    stable, recurring = int(median(each.stable for each in parts)), int(median(each.recurring for each in parts))
    order = ["the text that every request repeats"] * bool(stable) + ["the document that some share"] * bool(recurring)
    fix = f"In {where}, put {', then '.join(order)} first, in a block of its own, and what varies behind it."
    evidence = f"About {stable + recurring:,} characters repeat, in a block with or behind text that varies."
    return "Put the stable text first in the message", fix, evidence, True


def _history(variation: Variation, changes: Changes) -> Words:
    if moved := int(median(moved_document_weight(new) for _, new in changes)):
        fix = "Send the document once, ahead of the first question, and leave it there for the whole conversation."
        evidence = f"About {moved:,} characters are taken out of the previous question and put into the newest."
        return "Keep the document in one place", fix, evidence, True
    fix = (
        "Send earlier messages exactly as they were first sent. If the history must be cut, cut much at once and "
        "seldom, not a little on every turn."
    )
    return "Keep the history append-only", fix, "A message that was sent before is edited or dropped.", True


_WORDS: dict[Repair, Callable[[Variation, Changes], Words]] = {
    "one_scope": _scope,
    "stable_tools": _tools,
    "stable_system": _system,
    "stable_settings": _settings,
    "stable_opening": _opening,
    "append_only": _history,
}


def _odd_source(variation: Variation) -> str | None:
    """The source that most often departs from the settings of the request that it continues."""
    odd = (call for call in variation.calls if call.previous and settings_of(call) != settings_of(call.previous))
    return next(iter(Counter(call.snapshot.tags.get("source") for call in odd).most_common(1)), (None,))[0]


def _usual(changes: Changes, blocks_of: Callable[[ReplayCall], list[Block]]) -> str:
    return Counter(first_difference(blocks_of(old), blocks_of(new)) for old, new in changes).most_common(1)[0][0]


def _usual_name(changes: Changes, values_of: Callable[[ReplayCall], tuple[tuple[str, str], ...]]) -> str:
    names = Counter(name for old, new in changes for name, _ in sorted(set(values_of(old)) ^ set(values_of(new))))
    return names.most_common(1)[0][0]


def _tool_blocks(call: ReplayCall) -> list[Block]:
    return (call.snapshot.tools or EMPTY).all_blocks()


def _tool_change(old: list[Block], new: list[Block]) -> str:
    if {block.name for block in old} != {block.name for block in new}:
        return "set"
    return "order" if {block.fingerprint for block in old} == {block.fingerprint for block in new} else "definition"


def _first_edited_tool(old: ReplayCall, new: ReplayCall) -> str:
    known = {block.fingerprint for block in _tool_blocks(old)}
    return next((block.name for block in _tool_blocks(new) if block.fingerprint not in known), "the first")
