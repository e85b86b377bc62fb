"""The snapshot: what every source becomes, and all that the detector sees of a call."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import compress
from operator import attrgetter, eq
from typing import Annotated, Any, NamedTuple

import msgspec

from cacheblame.model.fingerprints import FINGERPRINT_VERSION, Fingerprint, fingerprint
from cacheblame.model.prompt import Count, Label, Marker, Node, Section
from cacheblame.model.vocabulary import DEFAULT_PROJECT as DEFAULT_PROJECT
from cacheblame.model.vocabulary import DIMENSIONS as DIMENSIONS
from cacheblame.model.vocabulary import CompactionLevel as CompactionLevel
from cacheblame.parsing.times import LATEST_US

MAX_COST_USD = 1e6  # of one call
_start = attrgetter("time_us")

Microseconds = Annotated[int, msgspec.Meta(ge=0, le=LATEST_US)]  # since 1970 in UTC


class Usage(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Token counts. None is unknown, never zero."""

    input_tokens: Count | None = None  # uncached input alone
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_write_1h_tokens: Count = 0  # this and the next are parts of the write
    cache_write_12h_tokens: Count = 0

    @property
    def prompt_tokens(self) -> int:
        return (self.input_tokens or 0) + (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)


class AdvisorStep(NamedTuple):
    """The part of a call's usage that another model ran, and that is billed at that model's prices."""

    model: Label
    usage: Usage


class Position(NamedTuple):
    """Orders and identifies the calls of a project, whatever order they arrive in."""

    time_us: int
    tiebreak: int


class Snapshot(msgspec.Struct, omit_defaults=True, dict=True):
    """One call that a provider may have billed. Never changed once built: use `msgspec.structs.replace`."""

    id: Label  # the response id
    time_us: Microseconds  # when the request started
    usage: Usage
    provider_request_id: Label = ""  # another name for the same call
    duration_ms: Count | None = None
    # project, environment, conversation, agent, source and release have a meaning; others are kept.
    tags: Annotated[dict[Label, Label], msgspec.Meta(max_length=32)] = {}
    # Set when the source had no time: `time_us` then only orders the rows of the one file that this names.
    untimed_capture: Fingerprint = 0
    imported: bool = False  # history, which raises no alert
    call_site: Label = ""  # the digest of a `CallSite`, whose JSON is in `digest_texts`
    trace_id: Label = ""  # of the OpenTelemetry trace that the call was made in

    api: Label = ""  # anthropic, openai-chat, openai-responses, bedrock-converse or gemini; empty if unknown
    host: Label = ""
    seller: Label = ""  # who served the call, where the source names a provider and no host
    model: Label = ""  # the one that answered, else the one asked for
    max_tokens: Count | None = None
    context_window: Count | None = None  # where the source states it

    # In `settings` and `scope` an absent name is unknown and None is "not set". A value that is long or
    # private stands as its digest (see `digest`), with its JSON in `digest_texts` if the content setting allows.
    settings: dict[Label, Any] = {}  # dimensions from fast_mode on; thinking, tool_choice, output_format...
    scope: dict[Label, Any] = {}  # workspace, organization, region, prompt_cache_key, upstream, service_tier
    digest_texts: dict[int, str] = {}

    # None is unknown; EMPTY is a section that holds nothing.
    tools: Node | None = None
    system: Node | None = None
    messages: Node | None = None
    markers: tuple[Marker, ...] | None = None
    fingerprint_version: int = msgspec.field(default_factory=lambda: FINGERPRINT_VERSION)  # a factory is never omitted
    partial: bool = False  # `messages` holds only what is new since the call that this one continues
    parent_id: Label = ""  # that call's response id, where the source names it

    unanswered: bool = False  # sent, but no answer came: its usage is unknown, and it may have written the cache
    summed: bool = False  # `usage` adds up server-side steps, so it is not the size of a prompt
    steps: tuple[Usage, ...] = ()  # those steps that read the conversation, where the provider lists them
    advisor_steps: tuple[AdvisorStep, ...] = ()
    reported_cost_usd: Annotated[float, msgspec.Meta(ge=0, le=MAX_COST_USD)] | None = None  # as the provider states it
    lifetime_unstated: bool = False  # `usage` does not say which of its writes last an hour
    retention: Label = ""  # OpenAI's `prompt_cache_retention`, as the response states it
    diagnosis: Label = ""  # the provider's own reason for a miss
    hints: tuple[Label, ...] = ()  # what a log or response says happened since the call before
    compacted: bool = False  # the application, log or provider says so
    compaction_level: CompactionLevel | None = None

    @property
    def project(self) -> str:
        return self.tags.get("project") or DEFAULT_PROJECT

    @property
    def sections(self) -> dict[Section, Node | None]:
        return {"tools": self.tools, "system": self.system, "messages": self.messages}

    @property
    def all_messages(self) -> Node | None:
        """`messages` if it is the whole conversation as sent, and None if it is unknown or only the new part."""
        return None if self.partial else self.messages

    @property
    def opening_usage(self) -> Usage:
        """The usage of the first server-side step, which shows what the request found in the cache."""
        return self.steps[0] if self.steps else self.usage

    @property
    def closing_usage(self) -> Usage:
        """The usage of the last server-side step, which shows what the request left in the cache."""
        return self.steps[-1] if self.steps else self.usage

    @cached_property
    def position(self) -> Position:
        # Within one instant the likelier order is the shorter prompt first, then the colder one.
        tokens, tools, system, messages = self.usage.prompt_tokens, self.tools, self.system, self.messages
        warmth = 15 * (self.usage.cache_read_tokens or 0) // (tokens or 1)
        identity = fingerprint((self.id, (tools and tools.id, system and system.id, messages and messages.id)))
        return Position(self.time_us, min(tokens, 2**23 - 1) << 40 | warmth << 36 | identity >> 27)

    def nodes(self) -> Iterator[Node]:
        for section in self.sections.values():
            if section:
                yield from section.ancestry()

    def texts(self) -> dict[int, str]:
        """All the text that this snapshot carries, by fingerprint."""
        return {key: text for node in self.nodes() for key, text in node.texts.items()} | self.digest_texts


def in_order(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """By position, which is worked out only for calls that started at the same time."""
    ordered = sorted(snapshots, key=_start)
    starts = list(map(_start, ordered))
    for start in set(compress(starts, map(eq, starts, starts[1:]))):
        tied = slice(bisect_left(starts, start), bisect_right(starts, start))
        ordered[tied] = sorted(ordered[tied], key=attrgetter("position"))
    return ordered


def digest(value: object) -> str:
    """The short hash that replaces a long or private value in `settings` or `scope`."""
    return f"#{fingerprint(value):016x}"


def digest_key(value: object) -> int | None:
    """The key in `digest_texts` that a value refers to, if it is a digest."""
    if isinstance(value, str) and len(value) == 17 and value[0] == "#" and not value[1:].strip("0123456789abcdef"):
        return int(value[1:], 16)
    return None
