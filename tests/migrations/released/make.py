"""Writes the files in this folder. It imports the release, so run it from a checkout of that: see README.md."""

import gzip
import json
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from cacheblame_collector.store.judging import judge_all
from cacheblame_collector.store.retention import prune

from cacheblame_cli.demo import filling
from cacheblame_cli.storage import open_store
from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.alerts.transitions import Watch
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.support.operating import bearer, client_of, send, talk
from tests.support.postgres import Postgres
from tests.support.programs import find_program

HERE = Path(__file__).parent
NOW = int(time.time())
DAY = 86_400
KEYS = {"admin": "a", "read": "b", "ingest": "c"}  # a key's secret is "cb_" and 48 of its letter
ACTIONS = {  # each is taken on the first incident with that cause and environment
    ("system_changed", None): "mute",
    ("tools_changed", None): "resolve",
    ("settings_changed", "production"): "resolve",
    ("expired", "production"): "mute",
}


def demo_sample():
    """For each of the demo's faults the first conversation that has it, as the hook would send them."""
    snapshots = filling.demo_snapshots(NOW - 3_600)
    conversation_of = {snapshot.id: snapshot.tags["conversation"] for snapshot in snapshots}
    findings = analyze(snapshots, Detector()).findings
    chosen = set({finding.cause: conversation_of[finding.request_id] for finding in reversed(findings)}.values())
    return [snapshot for snapshot in snapshots if snapshot.tags["conversation"] in chosen]


def faulty(name, start, *, turns=4, **options):
    return talk(name, turns, edits=range(1, turns), start=start, **{"project": "shop", **options})


def plain_snapshots():
    records = faulty("old", NOW - 30 * DAY, turns=6, pace=60, source="orders", release="1.0")  # retention takes half
    records += faulty("new", NOW - 900, source="orders", release="1.1", customer="acme")
    for record in (other := faulty("other", NOW - 800, source="billing", release="1.1", customer="zenith")):
        record["dimensions"]["system_prompt"] = f"Reconcile invoices.\nBe exact.\nRun {record['id']}."
    records += other + faulty("local", NOW - 700, model="house-model", environment="lab", source="orders")
    for number, tenant in enumerate(("1041", "2217", "3980")):
        for record in talk(f"tenant-{tenant}", 3, start=NOW - 600 + 30 * number, project="shop", source="search"):
            tool = {"name": f"search_{tenant}", "description": f"As of {record['id']}", "input_schema": {}}
            record["dimensions"] |= {"system_prompt": "Search the tenant's files.", "tool_schemas": [tool]}
            record["usage"] |= {"cache_read_tokens": 0, "cache_write_tokens": 50_000}
            records.append(record)
    return records


def fill(store, sample):
    """Returns what the API then answers, by path."""
    with patch.object(filling, "demo_snapshots", return_value=sample):
        filling.fill(store, NOW)
    for role, letter in KEYS.items():
        with patch("secrets.token_hex", return_value=letter * 48):
            Keyring(store).create(role, "shop" if role == "read" else None, f"the {role} key")
    client = client_of(store)
    client.headers.update(bearer("cb_" + KEYS["admin"] * 48))
    client.put("/api/v1/limits?project=shop", json={"tool_result": 12_345, "tools": {"grep": 99}}).raise_for_status()
    send(client, plain_snapshots())
    judge_all(store)
    Watch(store, Alerting({"webhook": ""}, settle_seconds=0)).review(time.time_ns() // 1_000)
    Keyring(store).revoke("cb_" + KEYS["ingest"] * 48)
    while prune(store, (NOW - 30 * DAY + 150) * 10**6):
        pass

    answers = {}

    def get(path):
        response = client.get(f"/api/v1/{path}").raise_for_status()
        answers[path] = response.json() if "json" in response.headers["content-type"] else response.text
        return answers[path]

    actions = dict(ACTIONS)
    for incident in get("incidents")["items"]:
        if action := actions.pop((incident["cause"], incident["environment"]), None):
            client.post(f"/api/v1/incidents/{incident['id']}/{action}").raise_for_status()
    assert not actions
    for incident in get("incidents")["items"]:
        get(f"incidents/{incident['id']}/diff")
    for finding in get("findings?limit=1000")["items"]:
        get(f"findings/{finding['request_id']}/diff")
    for path in ("summary", "breakdown?by=source", "limits?project=shop", "alerts", "projects"):
        get(path)
    for path in ("requests", "budget-events", "conversations"):
        get(f"{path}?limit=1000")
    return answers


def save(name, content):
    (HERE / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


def main():
    sample, answers = demo_sample(), {}
    with tempfile.TemporaryDirectory() as folder:
        with open_store(f"{folder}/live.db") as store:
            answers["sqlite"] = fill(store, sample)
        with closing(sqlite3.connect(f"{folder}/live.db")) as connection:
            connection.execute("VACUUM INTO ?", [f"{folder}/copy.db"])
        save("sqlite", Path(folder, "copy.db").read_bytes())
    with Postgres() as server:
        with open_store(url := server.create_database()) as store:
            answers["postgresql"] = fill(store, sample)
        dump = subprocess.check_output([find_program("pg_dump"), "--no-owner", "--no-privileges", url])
        # Comments name the server's build, and older versions of psql lack \restrict.
        skipped = (b"--", b"\\restrict", b"\\unrestrict")
        save("postgresql.sql", b"".join(line for line in dump.splitlines(True) if not line.startswith(skipped)))
    save("answers.json", json.dumps(answers).encode())


if __name__ == "__main__":
    main()
