"""What differs between two requests, in the order in which it enters the cache key."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from cacheblame.model.prompt import EMPTY, Node, Section
from cacheblame.model.snapshot import DIMENSIONS, Snapshot, digest
from cacheblame_detector.causes.edits import first_change, system_edit, tools_edit
from cacheblame_detector.causes.history_edits import history_edit
from cacheblame_detector.diff.alignment import Split, split
from cacheblame_detector.diff.offsets import section_start
from cacheblame_detector.results import Cause, Reason
from cacheblame_detector.rules import rules_for

State = Literal["changed", "unchanged", "unknown"]

# The settings with a documented effect, and the first section that each is sure to invalidate.
INVALIDATES: dict[str, Section] = {
    "fast_mode": "system",
    "output_format": "system",
    "parallel_tool_calls": "messages",
    "verbosity": "messages",
    "effort": "messages",
    "thinking": "messages",
    "tool_choice": "messages",
}
_FOLLOW_MARKERS = ("cache_control", "global_cache_strategy")
_SETTING_FIXES = {
    "effort": "Keep effort the same for every request that shares a prefix; cacheblame.fork does so for side requests.",
    "tool_choice": "Keep tool_choice the same throughout a conversation, and steer tool use with a message.",
    "cache_control": "Choose one cache lifetime when a conversation starts, and keep it.",
    "betas": "Send the same beta headers from a conversation's first request on.",
}
_SCOPE_FIXES = {
    "prompt_cache_key": "Give all requests that share a prefix the same prompt_cache_key.",
    "upstream": "Pin the conversation to one upstream provider.",
}
_EDITS: dict[Section, Callable[[Split], Reason]] = {
    "tools": tools_edit,
    "system": system_edit,
    "messages": history_edit,
}


class Difference(NamedTuple):
    reason: Reason
    offset: int  # the weight of the new prompt before the first block that it invalidates
    within: int = 0  # and how much of that block comes before the change
    documented: bool = True  # known to break the cache

    @property
    def cause(self) -> Cause:
        return self.reason.cause

    @property
    def location(self) -> str:
        return self.reason.location


class SettingChange(NamedTuple):
    """Of the model, the scope or a setting."""

    name: str
    old: Any
    new: Any


def differences(old: Snapshot, new: Snapshot) -> list[Difference]:
    """Messages that were only appended are no difference."""
    return [
        *(Difference(_model_reason(change), 0) for change in model_changes(old, new)),
        *(Difference(_scope_reason(change), 0) for change in scope_changes(old, new)),
        *_section_difference(old, new, "tools"),
        *_section_difference(old, new, "system"),
        *sorted(_setting_differences(old, new), key=lambda difference: not difference.documented),
        *_section_difference(old, new, "messages"),
    ]


def model_changes(old: Snapshot, new: Snapshot) -> list[SettingChange]:
    return [SettingChange("model", old.model, new.model)] if old.model and new.model and old.model != new.model else []


def scope_changes(old: Snapshot, new: Snapshot) -> list[SettingChange]:
    before, after = (snapshot.scope | ({"endpoint": snapshot.host} if snapshot.host else {}) for snapshot in (old, new))
    changes = _changes(before, after)
    return [change for change in changes if change.name != "service_tier" or not rules_for(new).needs_markers]


def setting_changes(old: Snapshot, new: Snapshot) -> list[SettingChange]:
    # In a request, stating a model's default effort is the same as leaving it out.
    defaults = (None, rules_for(old).default_effort, rules_for(new).default_effort) if new.api else ()
    changes = _changes(old.settings, new.settings)
    return [change for change in changes if change.name != "effort" or not all(v in defaults for v in change[1:])]


def comparable(old: Snapshot, new: Snapshot, section: Section) -> tuple[Node, Node] | None:
    """Both versions of a section, if both are known."""
    if old.fingerprint_version != new.fingerprint_version:
        return None
    if section == "messages":
        return (
            (_without_prefill(old, old.all_messages), new.all_messages)
            if old.all_messages and new.all_messages
            else None
        )
    before, after = old.sections[section], new.sections[section]
    if not (before and after):
        return None
    return (_not_inherited(before), _not_inherited(after)) if new.partial or old.partial else (before, after)


def _without_prefill(snapshot: Snapshot, messages: Node) -> Node:
    """The start of an answer is replaced by the whole of it, which breaks nothing unless it carried a marker."""
    if not (messages.parent and messages.blocks) or messages.blocks[-1].role != "assistant":
        return messages
    marked = (marker.index for marker in snapshot.markers or () if marker.section == "messages")
    return messages if max(marked, default=-1) >= messages.parent.count else messages.parent


def _not_inherited(section: Node) -> Node:
    """A stored response passes on its input items, leading developer messages and tools among them."""
    own = (node for node in section.ancestry() if not any(block.path.startswith("input[") for block in node.blocks))
    return next(own, EMPTY)


def dimension_states(old: Snapshot, new: Snapshot) -> dict[str, State]:
    known = old.settings.keys() & new.settings.keys() | ({"model"} if old.model and new.model else set())
    changed = {change.name for change in (*model_changes(old, new), *setting_changes(old, new))}
    sections: dict[str, Section] = {"system_prompt": "system", "tool_schemas": "tools"}
    for name, section in sections.items():
        if pair := comparable(old, new, section):
            (known if pair[0].prefix == pair[1].prefix else changed).add(name)
    return {name: "changed" if name in changed else "unchanged" if name in known else "unknown" for name in DIMENSIONS}


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[SettingChange]:
    changes = [
        SettingChange(name, old[name], new[name]) for name in sorted(old.keys() & new.keys()) if old[name] != new[name]
    ]
    # One sender may give a value, and another, whose content setting is stricter, its digest.
    return [change for change in changes if digest(change.old) != change.new and digest(change.new) != change.old]


def _section_difference(old: Snapshot, new: Snapshot, section: Section) -> Iterator[Difference]:
    pair = comparable(old, new, section)
    if not pair:
        return
    parted = split(*pair)
    if parted.old or (parted.new and section != "messages"):
        within = first_change(parted.old[0], parted.new[0])[1] if parted.old and parted.new else 0
        yield Difference(_EDITS[section](parted), section_start(new, section) + parted.weight, within)


def _setting_differences(old: Snapshot, new: Snapshot) -> Iterator[Difference]:
    for change in setting_changes(old, new):
        if change.name in _FOLLOW_MARKERS and () in (old.markers, new.markers):
            continue
        name = change.name
        fix = _SETTING_FIXES.get(name, f"Decide {name} when a conversation starts, and keep it until it ends.")
        reason = Reason(
            "settings_changed",
            name,
            f"Requests that share a prefix differ in {name}",
            _moved(change),
            fix,
            _locate(change),
        )
        section = INVALIDATES.get(name)
        yield Difference(reason, section_start(new, section or "tools"), documented=section is not None)


def _model_reason(change: SettingChange) -> Reason:
    fix = "Keep a conversation on one model, and give work for another model to a subagent with a short prompt."
    what = f"The model changed from {change.old} to {change.new}, and each model has its own cache"
    return Reason("model_changed", "", "The model changes during a conversation", what, fix, "model")


def _scope_reason(change: SettingChange) -> Reason:
    name = change.name
    fix = _SCOPE_FIXES.get(name, f"Send all requests of a conversation to the same {name}.")
    what = f"The {name} changed, so the request reached another cache"
    return Reason("scope_changed", name, f"The {name} changes during a conversation", what, fix, name)


def _moved(change: SettingChange) -> str:
    """Only single words and numbers are quoted: anything longer may be the user's text."""
    old, new = ("unset" if value is None else str(value).lower() for value in change[1:])
    plain = all(word.isalnum() and len(word) <= 16 for word in (old, new))
    return f"The setting {change.name} changed" + (f" from {old} to {new}" if plain else "")


def _locate(change: SettingChange) -> str:
    if change.name != "extra_body":
        return change.name
    old, new = (value if isinstance(value, dict) else {} for value in change[1:])
    fields = [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]
    return f"extra_body: {', '.join(fields[:5])}" if fields else change.name
