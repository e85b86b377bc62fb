"""`analyze`, `check`, GitHub's annotations and the pytest fixture show the line that `blame` finds."""

import subprocess
import sys

import pytest

from tests.blame.test_command import FILES, ticking
from tests.support.captures import run, save
from tests.support.planted import plant

LINE = '>      3 | LINE = f"The current time is {now()}."'


@pytest.fixture
def capture(repository, monkeypatch):
    plant(repository, FILES)
    monkeypatch.chdir(repository.root / "shop")
    return save(repository.root / "calls.json", ticking())


@pytest.mark.parametrize("command", ["analyze", "check"])
def test_reports_show_the_line_only_inside_a_repository(command, capture, tmp_path, monkeypatch):
    printed = run(command, capture).stdout
    assert "shop/prompts.py:3 writes the text that changes" in printed
    assert LINE in printed
    assert "Plant the fault (Planter" in printed

    assert "prompts.py" not in run(command, capture, HOME=str(capture.parent)).stdout
    monkeypatch.chdir(tmp_path)
    assert "prompts.py" not in run(command, capture).stdout


def test_a_recommendation_shows_its_line_too(capture):
    assert LINE in run("analyze", save(capture, ticking(turns=6, marked=False))).stdout


def test_the_annotation_lands_on_the_line(capture, repository):
    printed = run("check", capture, GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(repository.root)).stdout
    assert ",file=shop/prompts.py,line=3::" in printed


APPLICATION = {
    "shop/agent.py": """
        import httpx2, itertools

        ticks = itertools.count()

        def answer(messages):
            «system = f"You help cyclists. The current time is 10:0{next(ticks)}."
            body = {"model": "claude-sonnet-4-6", "cache_control": {"type": "ephemeral"}, "system": system}
            body["messages"] = messages
            transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"id": "x", "type": "message"}))
            httpx2.Client(transport=transport).post("http://127.0.0.1:9/v1/messages", json=body)
    """,
    "test_agent.py": """
        from shop.agent import answer

        EXPECTED = "You help cyclists. The current time is {}."

        def test_it(cache_check):
            turns = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
            answer(turns[:1])
            answer(turns)
    """,
}


def test_the_fixture_shows_the_line(repository):
    path, line, commit = plant(repository, APPLICATION)
    command = [sys.executable, "-m", "pytest", "-p", "cacheblame_cli.pytest_plugin", "--disable-plugin-autoload"]
    printed = subprocess.run(command, cwd=repository.root, capture_output=True, text=True).stdout
    assert f"{path}:{line} writes the text that changes" in printed
    assert commit[:7] in printed
