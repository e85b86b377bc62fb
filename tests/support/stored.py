"""Checks on what a store holds: its totals against its rows, and its verdicts against `analyze`."""

from collections import Counter, defaultdict

from pytest import approx
from sqlalchemy import select

from cacheblame.parsing.times import DAY_US
from cacheblame.transport.envelope import Receipt
from cacheblame_collector.db import tables
from cacheblame_collector.db.codecs import unpack_depths, unpack_finding, unpack_numbers
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.rows import LABELS
from cacheblame_collector.detection.worker import judge_all
from cacheblame_collector.ingest.snapshots import Batch, ingest
from cacheblame_detector.analysis import analyze

TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


def rows(store, table):
    with store.read() as connection:
        return connection.execute(select(table).order_by(*table.primary_key)).all()


def text_ids(store):
    """Without the pieces that share their table."""
    return {row.id for row in rows(store, tables.texts) if row.id >= 0}


def everything(store):
    return {name: found for name, table in tables.metadata.tables.items() if (found := rows(store, table))}


def take(store, snapshots):
    receipt = ingest(store, snapshots)
    judge_all(store)
    return receipt


def deliver(store, encoder, snapshots) -> Receipt:
    """As the hook does it, once."""
    batch = Batch(store)
    for index, snapshot in enumerate(snapshots):
        batch.add_envelope(index, encoder.pack(snapshot))
    return batch.commit()


def stored_snapshots(store):
    with store.read() as connection:
        requests = connection.execute(select(tables.requests).order_by(*tables.requests.primary_key)).all()
        return [(row, Loader(connection, row.project).snapshot((row.time_us, row.tiebreak))) for row in requests]


def stored_findings(store):
    """With their diffs, in order of position."""
    found = sorted(rows(store, tables.findings), key=lambda row: (row.time_us, row.tiebreak))
    with store.read() as connection:
        diffs = [Loader(connection, row.project).finding_diff((row.time_us, row.tiebreak)) for row in found]
    findings = [unpack_finding(row.body) for row in found]
    return [finding.with_diff(diff) for finding, diff in zip(findings, diffs, strict=True)]


def assert_agrees_with_analyze(store, snapshots):
    """The store must keep all text."""
    report = analyze(snapshots, store.detector)
    assert stored_findings(store) == report.findings
    requests = rows(store, tables.requests)
    assert len(requests) == report.summary.requests
    for name in (*TOKENS, "cost_usd"):
        assert sum(getattr(row, name) or 0 for row in requests) == approx(getattr(report.summary, name) or 0)
    shown = ("request_id", "kind", "tool", "location", "size", "limit", "level")
    assert _count(rows(store, tables.budget_events), shown) == _count(report.budget_events, shown)
    incidents = {row.id: row for row in rows(store, tables.incidents) if row.findings}
    assert incidents.keys() == {incident.id for incident in report.incidents}
    for incident in report.incidents:
        row = incidents[incident.id]
        assert (row.title, row.findings, row.lost_tokens) == (incident.title, incident.findings, incident.lost_tokens)
        assert (row.first_release, row.first_source) == (incident.release or "", incident.source or "")
    assert rows(store, tables.set_aside) == []


def assert_totals_equal_rows(store):
    """Holds until retention first deletes something."""
    stored = stored_snapshots(store)
    findings, events = rows(store, tables.findings), rows(store, tables.budget_events)
    usage = [(row, {}, _usage(row)) for row, _ in stored]
    context = [(row, {}, _context(row)) for row, _ in stored]
    losses = [(row, {"incident_id": row.incident_id, "cause": row.cause}, _loss(row)) for row in findings]
    _assert_rollup(store, tables.usage_rollups, usage + context)
    _assert_rollup(store, tables.loss_rollups, losses)
    by_kind = [
        (row, {"tool": row.tool or "", "kind": row.kind}, {"events": 1, "size": row.size or 0}) for row in events
    ]
    _assert_rollup(store, tables.event_rollups, by_kind)
    results = [entry for row, snapshot in stored for entry in _results(row, snapshot)]
    _assert_rollup(store, tables.result_rollups, results, tables.RESULT_SPANS_US)
    for incident in rows(store, tables.incidents):
        its = [row for row in findings if (row.project, row.incident_id) == incident[:2]]
        assert (incident.findings, incident.lost_usd) == (len(its), approx(sum(row.lost_usd or 0 for row in its)))
        assert not its or (incident.first_seen_us, incident.last_seen_us) == (its[0].time_us, its[-1].time_us)
    _assert_conversations(store, usage + losses + [(row, {}, {"budget_events": 1}) for row in events])
    assert_nothing_dangles(store)


def assert_nothing_dangles(store):
    """Every node, text and lookup is there if, and only if, something needs it."""
    stored, nodes = stored_snapshots(store), rows(store, tables.nodes)
    node_refs = Counter((node.project, node.parent) for node in nodes if node.parent)
    for row, snapshot in stored:
        node_refs.update((row.project, node.id) for node in snapshot.sections.values() if node and node.id)
    assert {node[:2]: node.refs for node in nodes} == node_refs
    texts = rows(store, tables.texts)
    holders = [*nodes, *texts, *(row for row, _ in stored)]
    text_refs = Counter((holder.project, key) for holder in holders for key in unpack_numbers(holder.held))
    assert {text[:2]: text.refs for text in texts if text.body or text.held} == text_refs
    verdicts = rows(store, tables.verdicts)
    listed = {(row.project, key, *row[1:3]) for row in verdicts for key in unpack_depths(row.lookups)}
    assert {row[:4] for row in rows(store, tables.lookups)} == listed
    assert {row[:3] for row in verdicts + rows(store, tables.pending)} == {row[:3] for row, _ in stored}


def _count(records, names):
    return Counter(tuple(getattr(record, name) for name in names) for record in records)


def _usage(row):
    tokens = {name: getattr(row, name) or 0 for name in TOKENS}
    if row.cache_read_tokens is None:
        tokens |= {"unmeasured_requests": 1, "unmeasured_tokens": tokens["input_tokens"] + tokens["cache_write_tokens"]}
    return tokens | {"requests": 1, "unpriced_requests": int(row.cost_usd is None), "cost_usd": row.cost_usd or 0}


def _context(row):
    weights = {f"{part}_weight": getattr(row, f"{part}_weight") or 0 for part in tables.PARTS}
    return weights | {"composed_requests": int(row.tools_weight is not None)}


def _loss(row):
    unpriced = int(row.lost_usd is None)
    return {"findings": 1, "unpriced_findings": unpriced, "lost_tokens": row.lost_tokens, "lost_usd": row.lost_usd or 0}


def _results(row, snapshot):
    blocks = snapshot.messages.all_blocks() if snapshot.messages else []
    spoke = max((index for index, block in enumerate(blocks) if block.role == "assistant"), default=-1)
    for block in blocks[spoke + 1 :]:
        if block.kind == "tool_result":
            size_class = min(edge for edge in tables.SIZE_CLASSES if edge >= block.text_length)
            yield row, {"tool": block.name, "size_class": size_class}, {"results": 1, "size": block.text_length}


def _assert_rollup(store, table, entries, spans_us=tables.SPANS_US):
    admitted = {row[:4] for row in rows(store, tables.label_values)}
    expected = defaultdict(Counter)
    for row, names, amounts in entries:
        day = (row.project, row.time_us - row.time_us % DAY_US)
        labels = [getattr(row, name) for name in LABELS]
        kept = [
            v if not v or (*day, name, v) in admitted else tables.OTHER for name, v in zip(LABELS, labels, strict=True)
        ]
        assert row.capped == (kept != labels)
        for span_us in spans_us:
            expected[row.project, span_us, row.time_us - row.time_us % span_us, *kept, *names.values()].update(amounts)
    series = (*LABELS, *(entries[0][1] if entries else ()))
    actual = {(*row[:3], *(getattr(row, name) for name in series)): row for row in rows(store, table)}
    _assert_sums(actual, expected)


def _assert_conversations(store, entries):
    expected, moments = defaultdict(Counter), defaultdict(list)
    for row, _, amounts in entries:
        if row.conversation:
            expected[row.project, row.conversation].update(amounts)
            moments[row.project, row.conversation] += [row.time_us] * amounts.get("requests", 0)
    actual = {row[:2]: row for row in rows(store, tables.conversations)}
    _assert_sums(actual, expected)
    for key, row in actual.items():
        assert not row.requests or (row.first_seen_us, row.last_seen_us) == (min(moments[key]), max(moments[key]))


def _assert_sums(actual, expected):
    assert actual.keys() == expected.keys()
    for key, sums in expected.items():
        assert {name: getattr(actual[key], name) for name in sums} == approx(dict(sums), abs=1e-9)
