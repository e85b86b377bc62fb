import gzip
import os
import subprocess
from multiprocessing.connection import wait

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cacheblame import files
from cacheblame.files import pool, read_paths
from cacheblame.files.follow import Follower
from cacheblame.model.dedupe import distinct_calls
from cacheblame.model.prompt import EMPTY
from cacheblame.model.snapshot import in_order
from tests.files.test_layouts import SAMPLES
from tests.support.agent_logs import jsonl
from tests.support.captures import conversation, plain_snapshots, save, snapshots_in
from tests.support.service import CACHEBLAME


def test_each_file_of_a_tree_is_read_once_whatever_it_is_called(tmp_path):
    named = save(tmp_path / "deep" / ".hidden" / "calls.log.1", plain_snapshots())
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    save(tmp_path / ".git" / "object", [{"not": "ours"}])
    assert len(snapshots_in(tmp_path, named, tmp_path / "deep")) == 3


def test_a_link_out_of_the_paths_given_is_reported_and_read_only_when_named(tmp_path):
    (tmp_path / "given").mkdir()
    link = tmp_path / "given" / "link.jsonl"
    link.symlink_to(save(tmp_path / "elsewhere.jsonl", plain_snapshots()))
    [reading] = read_paths([tmp_path / "given"], "all")
    assert (reading.snapshots, "links outside" in str(*reading.problems)) == ([], True)
    assert len(snapshots_in(link)) == 3


def test_a_pipe_is_read_when_named():
    command = [CACHEBLAME, "analyze", "/dev/stdin", "--json"]
    done = subprocess.run(command, input=gzip.compress(jsonl(plain_snapshots())), capture_output=True, check=True)
    assert b'"requests":3' in done.stdout


@pytest.mark.parametrize("may_fork", [True, False])
def test_several_processes_read_what_one_reads(tmp_path, monkeypatch, may_fork):
    if not may_fork:
        monkeypatch.setattr("threading.active_count", lambda: 2)
    long = conversation("long", turns=1)
    long[0]["request"]["messages"] = [{"role": "user", "content": str(number)} for number in range(3_000)]
    for name, rows in (SAMPLES | {"long": long}).items():
        save(tmp_path / name, rows)
    alone = snapshots_in(tmp_path)
    monkeypatch.setattr(files, "BYTES_FOR_A_PROCESS", 1)
    monkeypatch.setattr(pool, "_BATCH_BYTES", 1)
    monkeypatch.setattr(
        pool, "wait", lambda receivers, timeout=None: receivers and wait(receivers)
    )  # leaves all to the worker
    pooled = snapshots_in(tmp_path, processes=2)
    assert pooled == alone
    assert [each.texts() for each in pooled] == [each.texts() for each in alone]
    assert any(each.messages is EMPTY for each in pooled)


def test_the_files_of_a_worker_that_dies_are_read_all_the_same(tmp_path, monkeypatch):
    for name, rows in SAMPLES.items():
        save(tmp_path / name, rows)
    alone = snapshots_in(tmp_path)
    monkeypatch.setattr("threading.active_count", lambda: 1)
    monkeypatch.setattr(files, "BYTES_FOR_A_PROCESS", 1)
    monkeypatch.setattr(pool, "wait", lambda receivers, timeout=None: receivers and wait(receivers))
    monkeypatch.setattr(pool, "_pickled", lambda *batch: os._exit(1))
    assert snapshots_in(tmp_path, processes=2) == alone


def test_progress_rises_to_the_size_of_the_input(tmp_path):
    size = sum(save(tmp_path / name, plain_snapshots() * 100).stat().st_size for name in "ab")
    reports = []
    snapshots_in(tmp_path, report=lambda *report: reports.append(report))
    assert (len(reports) > 2, sorted(reports), reports[-1]) == (True, reports, (size, size))


@given(st.sampled_from(list(SAMPLES)), st.lists(st.floats(0, 1), max_size=5), st.booleans())
def test_following_a_file_written_in_any_pieces_gives_what_reading_it_gives(tmp_path_factory, name, cuts, at_lines):
    folder, data = tmp_path_factory.mktemp("followed"), jsonl(SAMPLES[name])
    follower, followed = Follower([folder], "all"), []
    for cut in [*sorted(cuts), 1]:
        end = int(cut * len(data))
        (folder / "log").write_bytes(data[: data.rfind(b"\n", 0, end) + 1 if at_lines else end])
        for reading in follower.poll():
            assert reading.problems == []
            followed += reading.snapshots
    assert in_order(distinct_calls(followed)) == in_order(snapshots_in(folder))


def test_following_reads_only_what_is_new_and_starts_again_on_a_replaced_file(tmp_path):
    def poll():
        return [snapshot.id for reading in follower.poll() for snapshot in reading.snapshots]

    follower = Follower([tmp_path], "none")
    save(tmp_path / "log", conversation("a", turns=2))
    assert (poll(), poll()) == (["msg_a0", "msg_a1"], [])
    save(tmp_path / "log", conversation("a", turns=3))
    assert poll() == ["msg_a2"]
    save(tmp_path / "log", conversation("b", turns=4))
    assert poll() == ["msg_b0", "msg_b1", "msg_b2", "msg_b3"]
    (tmp_path / "log").unlink()
    assert poll() == []
