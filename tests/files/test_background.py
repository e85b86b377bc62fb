import os

from cacheblame_cli.files import background
from cacheblame_cli.files.background import in_background
from tests.support.captures import conversation, run, save


def test_a_report_is_the_same_when_it_is_judged_in_the_background(tmp_path, monkeypatch):
    path = save(tmp_path / "calls", conversation(turns=8, edit="Be kind.") + conversation("b", gap_seconds=400))
    alone = run("analyze", path, "--json").stdout
    monkeypatch.setattr(background, "MANY_REQUESTS", 0)
    assert run("analyze", path, "--json").stdout == alone
    assert "system_changed" in alone


def test_the_work_is_done_here_if_the_other_process_dies():
    here = os.getpid()
    assert in_background(lambda: here if os.getpid() == here else os._exit(1))() == here
