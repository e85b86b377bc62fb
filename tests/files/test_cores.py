import os

import pytest

from cacheblame_cli.files import cores
from cacheblame_detector import judging
from tests.files.test_layouts import SAMPLES
from tests.support.captures import conversation, run, save


@pytest.mark.parametrize("options", [["--json"], ["--all"], ["--json", "--since", "2026-06-01T09:00:30Z"]])
def test_a_report_is_the_same_on_several_cores(tmp_path, monkeypatch, options):
    save(tmp_path / "calls", conversation("a", turns=8, edit="Be kind.") + conversation("b", gap_seconds=400))
    for name, rows in SAMPLES.items():
        save(tmp_path / name, rows)
    alone = run("analyze", tmp_path, *options).stdout
    monkeypatch.setattr(cores, "MANY_REQUESTS", 0)
    monkeypatch.setattr(judging, "_MISSES_FOR_A_CORE", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    assert run("analyze", tmp_path, *options).stdout == alone
    assert "expired" in alone


def test_the_work_is_done_here_if_the_other_process_dies():
    here = os.getpid()
    assert cores.ForkedCores(2).start(lambda: here if os.getpid() == here else os._exit(1))() == here
