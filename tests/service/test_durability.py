"""Real collectors under load, while they are killed and their databases fail."""

import itertools
import json
import resource
import signal
import threading
import time
from contextlib import contextmanager

import httpx2
import psycopg
import pytest
from sqlalchemy import select

from cacheblame.parsing.reader import Reader
from cacheblame.transport.http import Collector
from cacheblame.transport.uploader import Uploader
from cacheblame_collector.db.tables import requests
from cacheblame_collector.detection.worker import judge_all
from tests.support.agent_workload import agent_exchanges
from tests.support.operating import client_of, send, talk
from tests.support.postgres import Postgres
from tests.support.service import wait_for


class Load:
    """Senders that never send a conversation twice, so that no retry can make up for a loss."""

    def __init__(self, service):
        self.acknowledged, self.refusals = [], []
        self._service, self._numbers, self._stopping = service, itertools.count(), threading.Event()

    @contextmanager
    def running(self):
        senders = [threading.Thread(target=self._send) for _ in range(3)]
        for sender in senders:
            sender.start()
        try:
            yield self
        finally:
            self._stopping.set()
            for sender in senders:
                sender.join()

    def wait_for_more(self, conversations=10):
        goal = len(self.acknowledged) + conversations
        wait_for(lambda: len(self.acknowledged) >= goal)

    def _send(self):
        with self._service.client() as client:
            while not self._stopping.is_set():
                number = next(self._numbers)
                records = talk(f"t{number}", 8, edits=(5,), project=f"p{number % 2}")
                try:
                    answer = client.post("/api/v1/snapshots", content=json.dumps(records))
                except httpx2.TransportError:
                    time.sleep(0.05)
                    continue
                if answer.status_code == 200:
                    self.acknowledged.append(f"t{number}")
                    time.sleep(0.02)
                else:
                    self.refusals.append((answer.status_code, answer.headers.get("retry-after")))
                    time.sleep(0.05)


def all_findings(client):
    found, page = [], {"next": ""}
    while page["next"] is not None:
        cursor = {"cursor": page["next"]} if page["next"] else {}
        page = client.get("/api/v1/findings", params={"limit": 1_000} | cursor).raise_for_status().json()
        found += page["items"]
    return found


def assert_nothing_lost(service, load, store):
    service.settle()
    with store.read() as connection:
        stored = list(connection.scalars(select(requests.c.id)))
    talks = {name.partition("-")[0] for name in stored}  # one may be stored whose acknowledgement never left
    assert talks >= set(load.acknowledged)
    assert sorted(stored) == sorted(f"{name}-{turn}" for name in talks for turn in range(8))
    findings = all_findings(service.http)
    assert sorted(finding["request_id"] for finding in findings) == sorted(f"{name}-5" for name in talks)
    summary = service.get("/api/v1/summary")
    assert (summary["requests"], summary["lost_tokens"]) == (len(stored), 50_400 * len(talks))
    assert sum(incident["findings"] for incident in service.get("/api/v1/incidents")["items"]) == len(talks)
    assert "Traceback" not in service.log


def test_repeated_kills_under_load_lose_and_repeat_nothing(start_service, database_url, store):
    service = start_service(database=database_url)
    with Load(service).running() as load:
        for kill in range(3):
            if kill:  # the first kill comes before anything is judged, the others in the middle of judging
                judged = service.get("/api/v1/summary")["lost_tokens"]
                wait_for(lambda: service.get("/api/v1/summary")["lost_tokens"] > judged)  # noqa: B023
            load.wait_for_more()
            service.kill()
            service.start()
        load.wait_for_more()
    assert {status for status, _ in load.refusals} <= {429}
    assert_nothing_lost(service, load, store)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
def test_a_full_disk_refuses_with_503_and_the_collector_resumes_by_itself(start_service, sqlite_store):
    service = start_service(database=sqlite_store.path)
    with Load(service).running() as load:
        load.wait_for_more()
        unlimited = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
        size = max(file.stat().st_size for file in sqlite_store.path.parent.glob("only.db*"))
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (size + 100_000, unlimited[1]))
        wait_for(lambda: len(load.refusals) > 10)
        assert service.get("/api/v1/summary")["requests"] > 0
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, unlimited)
        load.wait_for_more()
    assert set(load.refusals) == {(503, "1")}
    assert "disk" in service.log
    assert_nothing_lost(service, load, sqlite_store)


def test_a_postgresql_crash_refuses_with_503_and_the_collector_resumes_by_itself(start_service, open_store):
    with Postgres() as postgres:
        url = postgres.create_database().replace("postgres@", "postgres:hunter2@")
        service = start_service(database=url)
        with Load(service).running() as load:
            for _ in range(2):
                load.wait_for_more()
                load.refusals.clear()
                postgres.stop()
                wait_for(lambda: len(load.refusals) > 5)
                assert set(load.refusals) == {(503, "1")}
                assert [service.http.get(path).status_code for path in ("/healthz", "/api/v1/summary")] == [200, 503]
                postgres.start()
            load.wait_for_more()
        assert_nothing_lost(service, load, open_store(url))
        assert "hunter2" not in service.log


def test_two_collectors_judge_as_one_and_the_survivor_takes_over(start_service, postgres, sqlite_store, receiver):
    url, alerts = postgres.create_database(), ("--alert-webhook", receiver.url, "--alert-settle-seconds", 0)
    launched = [start_service(*alerts, database=url, wait=False) for _ in range(2)]  # both find it empty
    services = [service.wait_until_up() for service in launched]
    talks = [talk(f"t{number}", 20, edits=(3, 4, 9 + number)) for number in range(6)]
    turns = [list(turn) for turn in zip(*talks, strict=True)]
    for number, turn in enumerate(turns[:10]):
        send(services[number % 2].http, turn)
    # A sender refers to what it sent before, whichever collector took that.
    uploader, reader = Uploader(Collector(services[0].url), "prompts"), Reader("prompts")
    agent = [reader.read(exchange) for exchange in agent_exchanges(turns=6)]
    for number, snapshot in enumerate(agent):
        uploader._collector = Collector(services[number % 2].url)  # as behind a load balancer
        assert uploader.send([snapshot]).accepted == 1
    services[0].settle()
    wait_for(lambda: "delivered" in services[0].http.get("/api/v1/alerts").text)

    # The survivor sleeps until the victim has claimed a stretch, and the victim dies in the middle of its work.
    victim, survivor = services
    backlog = [record for turn in turns[10:] for record in turn] + talk("long", 3_000, edits=(2_999,), pace=0.01)
    survivor.process.send_signal(signal.SIGSTOP)
    send(victim.http, backlog)
    with psycopg.connect(url, autocommit=True) as connection:
        wait_for(lambda: connection.execute("SELECT holder FROM claims").fetchone())
        victim.kill()
        assert connection.execute("SELECT count(*) FROM pending").fetchone()[0] > 0
    survivor.process.send_signal(signal.SIGCONT)
    survivor.settle()

    alone = client_of(sqlite_store)
    send(alone, [record for turn in turns[:10] for record in turn] + backlog)
    judge_all(sqlite_store)
    assert len(all_findings(alone)) == 19
    assert all_findings(survivor.http) == all_findings(alone)
    assert survivor.get("/api/v1/summary")["requests"] == 3_126
    assert receiver.events == ["opened"]
