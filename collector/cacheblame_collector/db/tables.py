"""Every table. Times are microseconds since 1970 in UTC, and null means unknown. `codecs` reads the binary bodies.

A table of traffic has the project first in its key, and is joined only within a project, so that it can be
distributed by project.
"""

from typing import Any

from msgspec.structs import fields
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, SmallInteger, Table, column

from cacheblame.parsing.times import DAY_US, MINUTE_US
from cacheblame_collector.db.columns import capped, dollars, number, partial_index, position, project, text
from cacheblame_collector.db.columns import metadata as metadata
from cacheblame_collector.db.rows import LABELS
from cacheblame_collector.db.sums import (
    BilledSums,
    ConversationSums,
    EventSums,
    IncidentSums,
    LossSums,
    ResultSums,
    Sums,
    UsageSums,
    WorkloadSums,
)

END_OF_TIME_US = 100_000 * DAY_US  # later than any time that can be stored
# Everything is rolled up once at each span, so a query must pick one for each stretch of time.
SPANS_US = (MINUTE_US, 15 * MINUTE_US, 180 * MINUTE_US, DAY_US)
TAG_SPANS_US = (15 * MINUTE_US, DAY_US)  # of the rollups by tag
RESULT_SPANS_US = (15 * MINUTE_US, DAY_US)  # of `result_rollups`
# In rollups, stands for the values of a label that are past the day's cap. Their rows are marked `capped`.
OTHER = "(other)"
PARTS = ("system", "tools", "history", "results")  # of `budgets.composition`
SIZE_CLASSES = (0, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000, 2**31 - 1)


def _labels() -> list[Column[str]]:
    return [text(name) for name in LABELS]


def _counter(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _detector_version() -> Column[int]:
    return Column("detector_version", SmallInteger, nullable=False, server_default="1")


def _sums(sums: type[Sums]) -> list[Column[Any]]:
    return [dollars(field.name) if field.type is float else number(field.name) for field in fields(sums)]


# Whoever writes a project's traffic first locks its row here.
projects = Table(
    "projects",
    metadata,
    project(),
    text("limits", nullable=True),  # JSON of `Limits`; null for the defaults
    number("pruned_until_us"),  # the latest time that retention has deleted; -1 for none
    _counter("index_version"),  # changes with its verdicts, so that a judge can tell whether it was overtaken
    _detector_version(),  # that all its verdicts have reached
    text("links", nullable=True),  # JSON of `Links`
    _counter("revision"),  # see `projects.touch_project`
)

requests = Table(
    "requests",
    metadata,
    project(),
    *position(),
    Column("body_checksum", Integer, nullable=False),  # by which caches notice that a fuller record replaced it
    number("prompt"),  # fingerprint of the history, or 0: tells apart the calls that share an id
    dollars("cost_usd", nullable=True),
    *(Column(f"{part}_tokens", Integer) for part in ("input", "cache_read", "cache_write", "output", "context")),
    *(Column(f"{part}_weight", Integer) for part in PARTS),
    Column("imported", Boolean, nullable=False),
    Column("untimed", Boolean, nullable=False),  # its source had no time, so `time_us` is not one to show
    *capped("requests"),
    text("id"),  # the response id; not unique
    text("provider_request_id", nullable=True),
    text("conversation"),  # the tag, else "~" and a name that `lineage` gives, else empty
    number("turn_key", nullable=True),  # these two are what `lineage` goes by, if it has no tag
    number("previous_turn_key", nullable=True),
    text("agent"),
    *_labels(),
    Column("held", LargeBinary, nullable=False),  # the ids of the texts that its settings refer to
    Column("body", LargeBinary, nullable=False),
    Index("ix_requests_id", "project", "id", "prompt"),
    Index("ix_requests_conversation", "project", "conversation", "time_us"),
    *(
        partial_index(f"ix_requests_{key}", "project", key, "time_us", where=column(key).is_not(None))
        for key in ("turn_key", "previous_turn_key")
    ),
    partial_index(
        "ix_requests_provider_request_id",
        *("project", "provider_request_id", "prompt"),
        where=column("provider_request_id").is_not(None),
    ),
)

# One node, or a run of nodes under the id of its last.
nodes = Table(
    "nodes",
    metadata,
    project(),
    number("id", key=True),
    number("parent"),
    Column("refs", Integer, nullable=False),  # child nodes, and requests that have a section ending here
    Column("held", LargeBinary, nullable=False),  # the ids of its texts, and of its pieces in order
    Column("body", LargeBinary, nullable=False),  # its blocks or, if they are in pieces, their `Layout`
    # The `Node`'s totals for the chain up to here. Null in a row of the first release until a writer reads it.
    *(number(name, nullable=True) for name in ("prefix", "blocks", "weight", "result_weight")),
)

# Texts by fingerprint, and pieces of long texts and of nodes by negative ids.
texts = Table(
    "texts",
    metadata,
    project(),
    number("id", key=True),
    Column("refs", Integer, nullable=False),  # nodes, requests, texts and pieces that hold it
    Column("body", LargeBinary, nullable=False),  # empty for a text that is in pieces
    Column("held", LargeBinary),  # those pieces in order, or the texts of a node
)

# Requests that wait to be judged, or judged again.
pending = Table(
    "pending",
    metadata,
    project(),
    *position(),
    number("queued_us"),  # by the clock
    sqlite_with_rowid=False,
)

# The stretch of `pending` that each collector is judging, on PostgreSQL.
claims = Table(
    "claims",
    metadata,
    project(),
    text("holder", key=True),
    number("first_us"),
    number("last_us"),
    number("until_us"),  # by the database's clock
)

# One for each judged request.
verdicts = Table(
    "verdicts",
    metadata,
    project(),
    *position(),
    number("baseline_time_us", nullable=True),  # retention may have deleted that request
    number("baseline_tiebreak", nullable=True),
    text("relation", nullable=True),  # why that request is its baseline
    text("not_flagged", nullable=True),  # why it has no finding
    number("workload", nullable=True),  # as it is counted in `workload_rollups`
    _detector_version(),
    Column("lookups", LargeBinary, nullable=False),  # lists its rows in that table
    sqlite_with_rowid=False,
)

# The index of judged requests: the keys that each is listed under, and those that its verdict read.
lookups = Table(
    "lookups",
    metadata,
    project(),
    number("key", key=True),  # inverted (~) if the request read this key but is not listed under it
    *position(),
    Column("body_checksum", Integer, nullable=False),  # the request's
    Column("depth", SmallInteger, nullable=False),  # how many earlier entries of the key its verdict read
    sqlite_with_rowid=False,
)

# Requests on which the detector raised. They count in totals, and have no verdict to show.
set_aside = Table("set_aside", metadata, project(), *position(), text("request_id"), text("error"))

findings = Table(
    "findings",
    metadata,
    project(),
    *position(),
    number("baseline_time_us", nullable=True),
    number("baseline_tiebreak", nullable=True),
    text("request_id"),
    text("incident_id"),
    text("cause"),
    text("conversation"),
    *_labels(),
    number("lost_tokens"),
    dollars("lost_usd", nullable=True),
    dollars("cost_usd", nullable=True),
    Column("imported", Boolean, nullable=False),  # history, or without a credible time: it raises no alert
    *capped("findings"),
    number("found_us"),  # by the clock
    Column("body", LargeBinary, nullable=False),  # its `Finding`, without the diff
    text("kept_diff", nullable=True),  # a JSON string, made without text when retention deleted the baseline
    text("kept_baseline_conversation", nullable=True),  # that baseline's
    Index("ix_findings_incident", "project", "incident_id", "time_us", "tiebreak"),
    Index("ix_findings_cause", "project", "cause", "time_us", "tiebreak"),
    Index("ix_findings_conversation", "project", "conversation", "time_us", "tiebreak"),
    Index("ix_findings_baseline", "project", "baseline_time_us"),
    partial_index(
        "ix_findings_kept",
        *("project", "kept_baseline_conversation"),
        where=column("kept_baseline_conversation").is_not(None),
    ),
)

# A row whose findings were all withdrawn stays, with `findings` 0, to keep its state: leave it out of lists.
incidents = Table(
    "incidents",
    metadata,
    project(),
    text("id", key=True),
    text("cause"),
    text("owner"),
    text("title"),
    text("location"),  # of its latest finding
    text("environment"),
    text("first_release"),  # these two are of its earliest finding
    text("first_source"),
    number("first_seen_us"),
    number("last_seen_us"),
    *_sums(IncidentSums),  # they include what retention has deleted
    text("state"),  # open, resolved, regressed or muted: see `incidents.states`
    number("resolved_us", nullable=True),  # by the clock; a finding that is dated and found later makes it regress
    number("reopened_us", nullable=True),  # by the clock; it then stays open although it seems to have stopped
    number("episode"),  # 1 when it opens, and one more each time it is seen to regress
    text("episodes", nullable=True),  # JSON: see `incidents.episodes`
    text("workloads", nullable=True),  # JSON of the ids that its workload has had
    text("kept_finding", nullable=True),  # JSON of its latest `Finding` that retention deleted, with such a diff
    text("kept_conversation", nullable=True),  # which that finding belonged to
    text("kept_baseline_conversation", nullable=True),  # and its baseline
    number("kept_us", nullable=True),  # its time
    _detector_version(),  # that first found it
    # Only alerting writes these four.
    _counter("alert_sequence"),  # of its latest alert
    number("alerted_episode", nullable=True),  # the episode that an alert is firing for
    _counter("alerted_since_us"),  # the times of the first and last finding that its latest alert covered
    _counter("alerted_until_us"),
    Index("ix_incidents_last_seen", "project", "last_seen_us"),
)

# How many findings went from one incident id to another when they were judged again: see `incidents.moves`.
incident_moves = Table(
    "incident_moves",
    metadata,
    project(),
    text("old_id", key=True),
    text("new_id", key=True),
    number("findings"),
    Column("finished", Boolean, nullable=False),
)

# Each event once, whoever derived or reported it.
budget_events = Table(
    "budget_events",
    metadata,
    project(),
    number("id", key=True),
    number("time_us"),
    number("tiebreak", nullable=True),  # with `time_us`, its request and that request's finding; null if reported
    text("request_id", nullable=True),
    text("conversation"),
    *_labels(),
    text("kind"),
    text("tool", nullable=True),
    text("location", nullable=True),
    number("size", nullable=True),
    number("limit", nullable=True),
    text("level", nullable=True),
    Column("untimed", Boolean, nullable=False),  # its source had no time, so `time_us` is not one to show
    *capped("budget_events"),
    Index("ix_budget_events_time", "project", "time_us", "id"),
    Index("ix_budget_events_kind", "project", "kind", "time_us", "id"),
    Index("ix_budget_events_tool", "project", "tool", "time_us", "id"),
    Index("ix_budget_events_conversation", "project", "conversation", "time_us", "id"),
)

# Each time that an event was derived or reported. The first in key order is the one in `budget_events`.
event_occurrences = Table(
    "event_occurrences",
    metadata,
    project(),
    number("event_id", key=True),
    Column("reported", SmallInteger, primary_key=True, autoincrement=False),  # 1 by an application, 0 derived
    *position(),  # of the request; for a reported event, its time and -1
    text("conversation"),
    Column("body", LargeBinary, nullable=False),
    Index("ix_event_occurrences_position", "project", "time_us", "tiebreak"),
    partial_index("ix_event_occurrences_reported", "project", "conversation", where=column("reported") > 0),
)

# Totals include what retention has deleted, until the whole conversation is gone.
conversations = Table(
    "conversations",
    metadata,
    project(),
    text("id", key=True),
    number("first_seen_us"),
    number("last_seen_us"),
    *_labels(),  # of its earliest request
    *_sums(ConversationSums),
    Index("ix_conversations_cost", "project", "cost_usd", "id"),
    Index("ix_conversations_loss", "project", "lost_usd", "id"),
    Index("ix_conversations_last_seen", "project", "last_seen_us", "id"),
    # Other labels recur, so the index above soon meets them. An old release lies behind all that came since.
    Index("ix_conversations_release", "project", "release", "last_seen_us"),
)

# The values of each label (and of `tool`) that have rollups of their own on a day.
label_values = Table(
    "label_values",
    metadata,
    project(),
    number("day_us", key=True),
    text("name", key=True),
    text("value", key=True),
    sqlite_with_rowid=False,
)


def _rollup(name: str, *columns: Column[Any] | Index) -> Table:
    """Sums over the bucket that starts at `bucket_us`. `series` is a fingerprint of the columns that are not sums."""
    key: list[Column[Any]] = [
        project(),
        number("span_us", key=True),
        number("bucket_us", key=True),
        number("series", key=True),
    ]
    return Table(name, metadata, *key, *_labels(), *columns, sqlite_with_rowid=False)


usage_rollups = _rollup("usage_rollups", *_sums(UsageSums))

loss_rollups = _rollup(
    "loss_rollups",
    text("incident_id"),
    text("cause"),
    *_sums(LossSums),
    Index("ix_loss_rollups_incident", "project", "incident_id", "span_us", "bucket_us"),
)

# The judged requests of each workload, by which an incident is seen to have stopped.
workload_rollups = _rollup(
    "workload_rollups",
    number("workload"),
    *_sums(WorkloadSums),
    Index("ix_workload_rollups_workload", "project", "workload", "bucket_us"),
    # Without the environment, because three long texts would be too much for an entry of a PostgreSQL index.
    Index("ix_workload_rollups_sender", "project", "source", "bucket_us"),
)

# A request's tags, other than those that are columns of `requests`. `tag` is `rows.tag_id` of the name and value.
request_tags = Table(
    "request_tags",
    metadata,
    project(),
    *position(),
    text("tag_name", key=True),
    text("tag_value"),
    number("tag"),
    Index("ix_request_tags_tag", "project", "tag", "time_us", "tiebreak"),
    sqlite_with_rowid=False,
)


def _tag_rollup(name: str, *columns: Column[Any]) -> Table:
    """A request counts once under each of its tags, so a query must pick one tag name. Values have no cap."""
    index = Index(f"ix_{name}_tag", "project", "tag", "span_us", "bucket_us")
    return _rollup(name, text("tag_name"), text("tag_value"), number("tag"), *columns, index)


tag_usage_rollups = _tag_rollup("tag_usage_rollups", *_sums(BilledSums))
tag_loss_rollups = _tag_rollup("tag_loss_rollups", text("incident_id"), text("cause"), *_sums(LossSums))

event_rollups = _rollup("event_rollups", text("tool"), text("kind"), *_sums(EventSums))

# The tool results that each request brought since the model last spoke.
result_rollups = _rollup(
    "result_rollups",
    text("tool"),
    number("size_class"),  # the smallest of SIZE_CLASSES that the result's text does not exceed
    *_sums(ResultSums),
)

# The result of the latest replay of each project's traffic. It quotes no prompt.
forecasts = Table(
    "forecasts",
    metadata,
    project(),
    number("signature"),  # of the traffic that was replayed: see `savings.window`
    text("body"),  # JSON of `Savings`
)

# Every alert that was raised, whether it was sent by itself or in a summary.
alerts = Table(
    "alerts",
    metadata,
    project(),
    text("incident_id", key=True),  # empty for a test, a summary or a digest
    number("sequence", key=True),
    text("event"),
    number("raised_us"),
    text("body"),  # JSON of `Alert`
    text("storm", nullable=True),  # if it is not sent by itself: held, and then summed
    Index("ix_alerts_raised", "project", "raised_us"),
)

deliveries = Table(
    "deliveries",
    metadata,
    project(),
    text("incident_id", key=True),
    number("sequence", key=True),
    text("target", key=True),  # its kind: the URL is a secret, and is not stored
    text("state"),  # pending, delivered or failed
    number("attempts"),
    number("due_us"),  # of the next attempt
    text("error", nullable=True),  # of the last one
    Index("ix_deliveries_due", "project", "state", "due_us"),
)

# The OpenTelemetry spans of the past hour that are model calls or have a parent. See `otlp.nesting`.
spans = Table(
    "spans",
    metadata,
    project(),
    text("trace_id", key=True),
    text("span_id", key=True),
    text("parent_id"),
    text("call_id"),  # empty unless it is a model call
    number("output_tokens", nullable=True),
    number("seen_us"),
    Index("ix_spans_seen", "project", "seen_us"),
)

# Counts of records that never became a stored request: dropped by a sender, or rejected here.
outcomes = Table(
    "outcomes",
    metadata,
    project(),  # empty when a key for all projects sent something that could not be read
    text("outcome", key=True),  # dropped or rejected
    text("reason", key=True),
    number("records"),
    number("last_seen_us"),
)

# Keys and dashboard sessions. Only hashes of their secrets are stored.
# A key is never deleted, so that revoking the last key, or deleting its project, does not reopen the service.
access_keys = Table(
    "access_keys",
    metadata,
    text("hash", key=True),
    text("name"),
    text("role"),
    text("only_project", nullable=True),
    number("created_us"),
    number("revoked_us", nullable=True),
)

sessions = Table("sessions", metadata, text("hash", key=True), text("key_hash"), number("expires_us"))
