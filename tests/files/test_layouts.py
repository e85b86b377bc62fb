"""Files as people really have them."""

import gzip
import json
import os
import random
import re
from datetime import datetime, timedelta, timezone

import pytest
import zstandard

from cacheblame.files import file, read_paths
from cacheblame.files.reading import CUT_OFF
from tests.support.agent_logs import START, Rollout, Transcript, jsonl, tool_use
from tests.support.captures import analyzed, conversation, plain_snapshots, save, snapshots_in


def transcript_rows():
    log = Transcript()
    log.user('Braces } and "quotes" {" in text, é and \\')
    log.answer("a", 0, 9_000, part=tool_use("t1"))
    log.result("t1", "text")
    log.answer("b", 9_000, 100)
    return log.rows


def rollout_rows():
    log = Rollout()
    for cached in (0, 9_984):
        log.turn()
        log.answer(10_000, cached)
    return log.rows


SAMPLES = {"capture": conversation(), "plain": plain_snapshots(), "claude": transcript_rows(), "codex": rollout_rows()}


def with_times(spell):
    def respelled(row):
        return row | {name: spell(datetime.fromisoformat(row[name])) for name in ("time", "timestamp") if name in row}

    return lambda rows: jsonl(map(respelled, rows))


LAYOUTS = {
    "byte-order mark": lambda rows: b"\xef\xbb\xbf" + jsonl(rows),
    "joined files with marks": lambda rows: b"".join(b"\xef\xbb\xbf" + jsonl([row]) for row in rows),
    "CRLF": lambda rows: jsonl(rows).replace(b"\n", b"\r\n"),
    "CR": lambda rows: jsonl(rows).replace(b"\n", b"\r"),
    "blank lines": lambda rows: b"\n" + jsonl(rows).replace(b"\n", b"\n\n \t\n"),
    "no last newline": lambda rows: jsonl(rows).rstrip(),
    "padded after a crash": lambda rows: jsonl(rows) + b"\0" * 500,
    "array": lambda rows: json.dumps(rows).encode(),
    "indented array": lambda rows: json.dumps(rows, indent=2).encode(),
    "array of lines": lambda rows: b"[\n" + jsonl(rows).rstrip().replace(b"\n", b",\n") + b"\n]\n",
    "indented objects": lambda rows: "\n".join(json.dumps(row, indent=0) for row in rows).encode(),
    "two on a line": lambda rows: jsonl(rows).replace(b"\n", b"", 2),
    "gzip": lambda rows: gzip.compress(jsonl(rows)),
    "gzip members": lambda rows: b"".join(gzip.compress(jsonl([row])) for row in rows),
    "zstd": lambda rows: zstandard.compress(jsonl(rows)),
    "NaN": lambda rows: jsonl({"score": [float("nan"), -float("inf"), "NaN"]} | row for row in rows),
    "unknown fields": lambda rows: jsonl({"novel": {"usage": 1}} | row for row in rows),
    "unknown rows": lambda rows: jsonl(each for row in rows for each in ({"type": "novel", "payload": 1}, row)),
    "offset": with_times(lambda moment: moment.astimezone(timezone(timedelta(hours=-7))).isoformat()),
    "counts with a point": lambda rows: re.sub(rb'(_tokens":\d+)', rb"\1.0", jsonl(rows)),
    "counts as text": lambda rows: re.sub(rb'(_tokens":)(\d+)', rb'\1"\2"', jsonl(rows)),
    "seconds": with_times(lambda moment: moment.timestamp()),
    "milliseconds": with_times(lambda moment: round(moment.timestamp() * 1000)),
}


@pytest.fixture(params=SAMPLES)
def rows(request):
    return SAMPLES[request.param]


@pytest.fixture
def clean(rows, tmp_path):
    snapshots = snapshots_in(save(tmp_path / "clean.jsonl", rows))
    assert len(snapshots) >= 2
    return snapshots


@pytest.fixture
def read(tmp_path):
    def read_bytes(data):
        (tmp_path / "SAVED.TXT").write_bytes(data)
        [reading] = read_paths([tmp_path / "SAVED.TXT"], "all")
        return reading

    return read_bytes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_what_the_clean_file_gives(rows, clean, read, layout):
    reading = read(LAYOUTS[layout](rows))
    assert (reading.snapshots, reading.problems) == (clean, [])


@pytest.mark.parametrize(
    "bad", [b"oops", b'{"cut": "in the mid', b'{"a": tru}', b'{"a":' * 9_999 + b"1" + b"}" * 9_999]
)
def test_a_bad_line_is_reported_by_number_and_the_rest_is_kept(rows, clean, read, bad):
    reading = read(jsonl(rows[:2]) + bad + b"\n" + jsonl(rows[2:]))
    assert reading.snapshots == clean
    assert [problem.line for problem in reading.problems] == [3]


def test_a_last_line_cut_off_by_its_writer_costs_nothing_else(rows, clean, read):
    reading = read(jsonl(rows) + jsonl(rows[-1:])[:60])
    assert reading.snapshots == clean
    assert [(problem.line, problem.reason) for problem in reading.problems] == [(len(rows) + 1, CUT_OFF)]


def test_a_gzip_file_that_is_cut_off_gives_its_whole_rows(rows, clean, read):
    reading = read(gzip.compress(jsonl(rows))[:-8])
    assert reading.snapshots == clean
    assert "compressed data is damaged or cut off" in str(*reading.problems)


def test_a_file_that_is_one_broken_object_says_where_it_breaks(read):
    assert "trailing comma in object" in str(*read(b'{"log": {"entries": [],}}').problems)


def test_a_bad_field_is_named(read):
    first, second, *_ = conversation()
    reading = read(jsonl([first | {"time": "noon"}, {"request": {}, "response": {}}, second]))
    assert [str(problem).partition("TXT:")[2][:7] for problem in reading.problems] == ["1: time", "2: url:"]
    assert len(reading.snapshots) == 1


def test_one_file_can_hold_every_format(read, tmp_path):
    apart = snapshots_in(*(save(tmp_path / name, rows) for name, rows in SAMPLES.items()))
    joined = read(b"".join(map(jsonl, SAMPLES.values())))
    assert {each.id: each for each in joined.snapshots} == {each.id: each for each in apart}


@pytest.mark.parametrize(
    "data",
    [
        b"a,b\n1,2\n",
        b'{"name": "x"}',
        b"[1, 2]",
        b'{"type": "message", "usage": {}}',
        random.Random(0).randbytes(10**6),
    ],
    ids=["csv", "other JSON", "numbers", "a bare response", "binary"],
)
def test_a_file_in_no_known_format_is_named_once_with_the_formats(read, data):
    [problem] = read(data).problems
    assert "SAVED.TXT: in no known format; those are captures, plain snapshots, cassettes" in str(problem)


def test_a_row_over_the_limit_ends_the_file_and_keeps_what_came_before(read, monkeypatch):
    monkeypatch.setattr(file, "MAX_ROW_BYTES", 2**20)
    reading = read(gzip.compress(jsonl(plain_snapshots()) + b" " * 2**22))
    assert len(reading.snapshots) == 3
    assert "not read from line 4 on: it is over 1 MiB" in str(*reading.problems)


def test_damaged_files_never_raise(rows, read):
    draw, whole = random.Random(1), jsonl(rows[:1] if len(jsonl(rows)) > 20_000 else rows)
    for _ in range(150):
        data = bytearray(draw.choice([whole, whole, gzip.compress(whole, mtime=0)]))
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(data) + 1)
            data[at : at + draw.choice([0, 1, 30])] = draw.choice([b"", b"\n", b'"', b"}", b"{", b"\xff", b"\\ud800"])
        reading = read(data)
        assert reading.recognised or reading.problems


def test_a_value_of_any_type_in_any_place_is_survived_to_the_end_of_the_analysis(rows, tmp_path):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from places(value[key])

    draw = random.Random(2)
    values = [None, True, -1, 2**70, 1e300, 0.5, "", "\0" + "x" * 300, "\ud800", [], [[]], {}, {"type": []}]
    for number in range(120):
        copy = json.loads(json.dumps(rows))
        for parent, key in draw.sample(list(places(copy)), 2):
            parent[key] = draw.choice(values)
        save(tmp_path / f"{number}.jsonl", copy)
    assert analyzed(tmp_path)["summary"]["requests"] >= 2


def test_rows_without_times_are_ordered_by_their_file_and_kept_apart_from_other_files(tmp_path):
    one = snapshots_in(save(tmp_path / "one.jsonl", conversation("a", timed=False)))
    other = snapshots_in(save(tmp_path / "other.jsonl", conversation("b", timed=False)))
    moved_and_grown = snapshots_in(save(tmp_path / "moved.jsonl", conversation("a", turns=6, timed=False)))
    assert [each.time_us for each in one] == sorted({each.time_us for each in one})
    assert len({each.untimed_capture for each in one + moved_and_grown} - {0}) == 1
    assert one[0].untimed_capture != other[0].untimed_capture


def test_a_short_copy_of_a_file_without_times_does_not_upset_its_order(tmp_path):
    rows = conversation(turns=6, edit="Be kind.", timed=False)
    os.utime(save(tmp_path / "b-whole.jsonl", rows), (START.timestamp(), START.timestamp()))
    alone = analyzed(tmp_path)
    save(tmp_path / "a-short.jsonl", rows[:2])
    assert analyzed(tmp_path)["findings"] == alone["findings"] != []


def test_files_without_ids_or_times_that_begin_alike_are_each_counted_and_their_copies_are_not(tmp_path):
    def rows(*reads):
        return [{"tags": {"conversation": "c"}, "usage": {"cache_read_tokens": read}} for read in reads]

    for name, reads in {"a": (0, 9_000, 9_000), "b": (0, 10, 10, 10), "a-copy": (0, 9_000), "b-copy": (0, 10)}.items():
        save(tmp_path / name, rows(*reads))
    report = analyzed(tmp_path)
    assert (report["summary"]["requests"], report["findings"]) == (7, [])
