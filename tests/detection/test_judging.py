import pytest
from msgspec.structs import replace

from cacheblame.model.events import Limits
from cacheblame.parsing.times import DAY_US
from cacheblame_collector.clock import now_us
from cacheblame_collector.db import tables
from cacheblame_collector.db.loader import Loader
from cacheblame_collector.db.projects import set_limits
from cacheblame_collector.incidents.states import set_state
from cacheblame_collector.ingest.snapshots import ingest
from cacheblame_collector.queries.errors import NotFoundError
from cacheblame_collector.rollups import buckets
from cacheblame_detector.detector import Detector
from tests.support.messy import plain
from tests.support.scenes import Scene
from tests.support.stored import assert_totals_equal_rows, rows, stored_findings, take


def miss(conversation, time_us):
    """A warm request, and three seconds later one that an edit makes cold."""
    pair = [
        plain(0, 9_000, conversation=conversation),
        plain(3, 0, 9_000, system="Be long.", conversation=conversation),
    ]
    return [replace(call, id=f"{conversation}{n}", time_us=time_us + n * 3_000_000) for n, call in enumerate(pair)]


def state(store):
    [incident] = rows(store, tables.incidents)
    return incident.state, incident.findings, incident.episode


def test_a_fuller_record_withdraws_a_finding_and_the_mute_survives(store):
    warm, cold = miss("a", 10**15)
    take(store, [warm, replace(cold, usage=replace(cold.usage, output_tokens=None))])
    set_state(store, "default", rows(store, tables.incidents)[0].id, "muted")
    take(store, [replace(cold, usage=warm.usage)])
    assert (stored_findings(store), state(store)) == ([], ("muted", 0, 1))
    take(store, miss("b", 10**15))
    assert state(store) == ("muted", 1, 1)
    assert_totals_equal_rows(store)


def test_only_a_finding_later_than_its_resolution_makes_an_incident_regress(store):
    take(store, miss("a", 10**15))
    set_state(store, "default", rows(store, tables.incidents)[0].id, "resolved")
    take(store, miss("b", 10**15 + 10**9))
    assert state(store) == ("resolved", 2, 1)
    take(store, miss("c", now_us()))
    assert state(store) == ("regressed", 3, 2)
    with pytest.raises(NotFoundError):
        set_state(store, "default", "nothing", "muted")


def test_a_finding_from_the_future_neither_undoes_a_resolution_nor_hides_a_regression(store):
    take(store, miss("a", 5 * 10**15))
    set_state(store, "default", rows(store, tables.incidents)[0].id, "resolved")
    take(store, miss("b", 10**15))
    assert state(store) == ("resolved", 2, 1)
    take(store, miss("c", now_us()))
    assert state(store) == ("regressed", 3, 2)


def test_the_incident_of_compactions_is_not_open(sqlite_store):
    warm, cold = miss("a", 10**15)
    take(sqlite_store, [warm, replace(cold, compacted=True)])
    assert (stored_findings(sqlite_store)[0].cause, state(sqlite_store)) == ("compacted", ("muted", 1, 1))


def test_a_snapshot_that_the_detector_cannot_handle_is_set_aside(open_store, database_url):
    class Brittle(Detector):
        def judge(self, snapshot, *arguments):
            return 1 / 0 if snapshot.id == "plain-9" else super().judge(snapshot, *arguments)

    store = open_store(database_url, detector=Brittle())
    take(store, [plain(9, seconds=-9, conversation="odd"), *miss("a", plain(0).time_us)])
    [aside] = rows(store, tables.set_aside)
    assert (aside.request_id, aside.error.split(":")[0]) == ("plain-9", "ZeroDivisionError")
    assert (len(stored_findings(store)), rows(store, tables.pending)) == (1, [])


def test_a_projects_limits_decide_its_events(sqlite_store):
    scene = Scene()
    scene.agent().run(1)
    set_limits(sqlite_store, "default", Limits(tools={"tool_0": 100}))
    take(sqlite_store, scene.snapshots())
    assert [(row.kind, row.limit) for row in rows(sqlite_store, tables.budget_events)] == [
        ("tool_result_oversized", 100)
    ]


def test_values_past_the_days_cap_share_one_rollup(store, monkeypatch):
    monkeypatch.setattr(buckets, "MAX_VALUES", 2)
    for number in range(5):
        take(store, [plain(number, release=f"r{number}")])
    days = [row for row in rows(store, tables.usage_rollups) if row.span_us == DAY_US]
    assert {row.release: row.requests for row in days} == {"r0": 1, "r1": 1, tables.OTHER: 3}
    assert_totals_equal_rows(store)


def test_the_same_id_with_another_prompt_is_another_call(store):
    scene = Scene()
    scene.agent().run(3)
    calls = [replace(call, id="mock") for call in scene.snapshots()]
    assert [ingest(store, batch).accepted for batch in (calls[:2], calls, calls)] == [2, 2, 0]


def test_a_project_that_postgresql_has_no_statistics_for_is_not_scanned(open_store, postgres):
    store = open_store(postgres.create_database())
    ingest(store, [plain(number) for number in range(2_000)])
    with store.write() as connection:
        connection.exec_driver_sql("ANALYZE")
    calls = [plain(number, project="new") for number in range(300)]
    ingest(store, calls)
    visits = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ 'requests'"
    with store.read() as connection:
        before = connection.exec_driver_sql(visits).scalar()
        assert len(Loader(connection, "new").snapshots([call.position for call in calls])) == 300
        assert connection.exec_driver_sql(visits).scalar() - before < 1_000
