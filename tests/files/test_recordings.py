"""Cassettes and HAR files, recorded here by the real tools where those are at hand."""

import base64
import gzip
import hashlib
import json

import anthropic
import pytest
import vcr
import yaml

from cacheblame.files import read_paths
from tests.support.captures import analyzed, conversation, run, save, snapshots_in

ROWS = conversation(edit="Be kind.")
DATE = "Mon, 04 Jan 2027 09:00:00 GMT"


def assert_shows_the_edit(path):
    report = analyzed(path)
    [finding] = report["findings"]
    assert (report["summary"]["requests"], finding["cause"]) == (len(ROWS), "system_changed")
    assert "+Be kind." in finding["diff"]


@pytest.mark.parametrize(("serializer", "stream"), [("yaml", False), ("yaml", True), ("json", False)])
def test_a_cassette_recorded_by_vcrpy_fails_the_check(tmp_path, provider, serializer, stream):
    path = tmp_path / f"test_agent.{serializer}"
    with vcr.use_cassette(path, serializer=serializer, decode_compressed_response=serializer == "json"):
        client = anthropic.Anthropic(base_url=provider.url, api_key="dummy")
        for row in ROWS:
            list(client.messages.create(**row["request"], stream=stream))
    assert_shows_the_edit(path)
    assert run("check", tmp_path).exit_code == 1


def test_a_har_file_recorded_by_chromium(tmp_path, provider, chromium):
    with chromium.new_context(record_har_path=tmp_path / "page.har") as context:
        page = context.new_page()
        page.goto(f"{provider.url}/v1/models")
        post = "([url, body]) => fetch(url, {method: 'POST', body: JSON.stringify(body)}).then(answer => answer.text())"
        for number, row in enumerate(ROWS):
            page.evaluate(post, ["/v1/messages", row["request"] | {"stream": number % 2 == 1}])
    assert_shows_the_edit(tmp_path / "page.har")
    assert not any(each.untimed_capture for each in snapshots_in(tmp_path / "page.har"))


def ruby(url, request, response):
    packed = base64.b64encode(gzip.compress(response.encode())).decode()
    return {
        "request": {"method": "post", "uri": url, "body": {"encoding": "UTF-8", "string": request}},
        "response": {
            "status": {"code": 200},
            "headers": {"Content-Encoding": ["gzip"]},
            "body": {"base64_string": packed},
        },
        "recorded_at": DATE,
    }


def go(url, request, response):
    return {
        "request": {"method": "POST", "url": url, "body": request},
        "response": {"status": "200 OK", "code": 200, "headers": {"Date": [DATE]}, "body": response, "duration": "1s"},
    }


def httpmock(url, request, response):
    return {
        "when": {"path": "/v1/messages", "method": "POST", "body": request},
        "then": {"status": 200, "body": response},
    }


def cassette(shape, rows=ROWS):
    calls = [shape(row["url"], json.dumps(row["request"]), json.dumps(row["response"])) for row in rows]
    documents = calls if shape is httpmock else [{"http_interactions" if shape is ruby else "interactions": calls}]
    return yaml.dump_all(documents, Dumper=yaml.CSafeDumper, explicit_start=True, sort_keys=False)


@pytest.mark.parametrize("shape", [ruby, go, httpmock])
def test_cassettes_of_other_languages(tmp_path, shape):
    (tmp_path / "cassette.yml").write_text(cassette(shape))
    assert_shows_the_edit(tmp_path)


def test_each_cassette_is_a_test_of_its_own_even_where_ids_were_scrubbed(tmp_path):
    for name, rows in {"before": ROWS[:2], "after": ROWS[2:], "again": ROWS[:1]}.items():
        scrubbed = [row | {"response": row["response"] | {"id": "msg_REDACTED"}} for row in rows]
        (tmp_path / name).write_text(cassette(go, scrubbed))
    report = analyzed(tmp_path)
    assert (report["summary"]["requests"], report["findings"]) == (5, [])


def problems_in(path):
    return [problem.reason for reading in read_paths([path], "all") for problem in reading.problems]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("interactions:\n- request: {", "not valid YAML"),
        ("interactions: " + "[" * 500 + "]" * 500, "nested more than"),
        ("interactions: !!bool perhaps", "not valid YAML"),
        ("interactions: &a [*a]", "aliases"),
        ("interactions: &a0 [x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)), "aliases"),
        ("interactions:\n- request: {uri: 'https://a.test/v1/messages'}", "call 1: request: its body was not recorded"),
    ],
    ids=["cut", "deep", "tag", "cycle", "bomb", "no body"],
)
def test_a_cassette_that_cannot_be_read_says_why(tmp_path, text, reason):
    (tmp_path / "cassette.yaml").write_text(text)
    [problem] = problems_in(tmp_path)
    assert reason in problem


def test_rubys_binary_tag(tmp_path):
    body = base64.b64encode(json.dumps(ROWS[0]["request"]).encode()).decode()
    (tmp_path / "a.yml").write_text(
        f"http_interactions:\n- request: {{uri: /v1/messages, body: {{string: !binary {body}}}}}"
    )
    assert [each.model for each in snapshots_in(tmp_path)] == ["claude-sonnet-4-5"]


def test_tags_in_a_cassette_run_no_code(tmp_path):
    made = tmp_path / "made"
    (tmp_path / "cassette.yaml").write_text(f"{cassette(go)}other: !!python/object/apply:os.mkdir ['{made}']\n")
    assert (len(snapshots_in(tmp_path)), made.exists()) == (len(ROWS), False)


@pytest.mark.parametrize(("name", "is_read"), [("blobs/a.bin", True), ("../a.bin", False)])
def test_a_body_in_a_file_of_its_own_is_read_only_from_the_cassettes_folder(tmp_path, name, is_read):
    row = ROWS[0]
    checksum = hashlib.sha256(save(tmp_path / "in" / name, [row["request"]]).read_bytes()).hexdigest()
    entry = {"request": {"url": row["url"], "body": {"kind": "binary", "path": name, "sha256": checksum}}}
    assert bool(problems_in(save(tmp_path / "in" / "cassette.json", [{"entries": [entry]}]))) != is_read


def test_a_format_that_is_not_read_is_named_once_with_a_way_in(tmp_path):
    for name in "abc":
        save(tmp_path / name, [{"traceId": name, "startTime": DATE, "type": "GENERATION", "usage": {"input": 9}}])
    result = run("analyze", tmp_path)
    printed = " ".join(result.stderr.split())
    assert (result.exit_code, printed.count("a Langfuse export, which is not read: run the program")) == (2, 1)
    assert "and 2 more files like that: a Langfuse export" in printed
