"""`cacheblame export` and `cacheblame costs`, against a running collector."""

import csv
import io
import json

import pytest

from tests.support.operating import cacheblame, send, talk
from tests.support.servers import Handler, Server

AWKWARD = '=HYPERLINK("x"), a;b\n\u00e9'


def test_an_export_has_every_row_once_in_each_format_and_costs_are_split_by_tag(service, tmp_path):
    records = talk("long", 1_100, edits=(5,), customer="acme") + talk(AWKWARD, 2, edits=(1,), model="home-made")
    records.append(talk("unmeasured", 1, customer="acme")[0] | {"usage": {"output_tokens": 1}})
    send(service.http, records)
    service.settle()

    def run(*arguments):
        result = cacheblame(*arguments, "--url", service.url)
        assert result.exit_code == 0, result.output
        return result.stdout_bytes.decode()

    lines = [json.loads(line) for line in run("export", "--format", "jsonl").splitlines()]
    assert sorted(line["id"] for line in lines) == sorted(record["id"] for record in records)
    assert json.loads(run("export", "--json")) == lines
    assert [line["lost_tokens"] for line in lines if line["id"] in ("unmeasured-0", "long-0")] == [None, 0]
    summary = service.get("/api/v1/summary")
    for name in ("cost_usd", "lost_usd", "cache_read_tokens"):
        assert sum(line[name] or 0 for line in lines) == pytest.approx(summary[name])

    run("export", "findings", "-o", tmp_path / "findings.csv", "--tag", "customer:")
    [row] = csv.DictReader(io.StringIO((tmp_path / "findings.csv").read_bytes().decode(), newline=""))
    assert (row["conversation"], row["lost_usd"], row["lost_tokens"]) == (f"'{AWKWARD}", "", "50000")
    run("export", "incidents", "-o", tmp_path / "incidents.jsonl", "--tag", "customer:acme")
    assert json.loads((tmp_path / "incidents.jsonl").read_text())["findings"] == 1
    assert json.loads(run("export", "--json", "--source", "nobody")) == []

    _, acme, others = (line.split() for line in run("costs", "--by", "customer").splitlines())
    assert (acme[:2], acme[3:6]) == (["acme", "1,101"], ["at", "least", f"${summary['cost_usd']:.2f}"])
    assert (others[:2], others[3]) == (["(none)", "2"], "unknown")
    assert "Try one of: model, source, environment, release, customer." in run("costs", "--by", "cutsomer")


class _CutOff(Handler):
    def do_GET(self):  # noqa: N802
        self.start_reply(200, {"Transfer-Encoding": "chunked"})
        self.wfile.write(b"3\r\nid\n\r\n")
        self.close_connection = True


def test_an_export_that_is_cut_off_fails_and_leaves_the_old_file(tmp_path):
    (output := tmp_path / "requests.csv").write_text("yesterday's")
    with Server(_CutOff) as server:
        assert cacheblame("export", "-o", output, "--url", server.url).exit_code == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["yesterday's"]
