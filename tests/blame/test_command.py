"""`cacheblame blame` as a user meets it: what it prints, and checkouts that are not tidy."""

import json
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from cacheblame.files import read_paths
from cacheblame_cli.blame.blamer import Blamer
from tests.support.captures import conversation, plain_snapshots, run, save
from tests.support.planted import CALL_SITE, INTRO, blamed, first_suspect, plant, prompt_with, rows_of, tool
from tests.support.repositories import Repository
from tests.support.snippet_checks import briefs_of

FILES = {"shop/prompts.py": f'OPENING = "{INTRO}"\n«LINE = f"The current time is {{now()}}."\n'}


def ticking(line="The current time is 10:0{}.", turns=3, **fields):
    return rows_of([{"system": prompt_with(line.format(turn))} for turn in range(turns)], call_site=CALL_SITE, **fields)


@pytest.fixture
def planted(repository):
    return plant(repository, FILES)


def test_it_prints_the_line_in_context_with_its_commit_and_the_fix(planted, repository, tmp_path, monkeypatch):
    monkeypatch.chdir(repository.root / "shop")
    printed = run("blame", save(tmp_path / "calls.jsonl", ticking())).stdout
    assert "shop/prompts.py:3 writes the text that changes" in printed
    assert f'       2 | OPENING = "{INTRO}"\n  >      3 | LINE = f"The current time is {{now()}}."\n' in printed
    assert f"{planted[2][:7]} Plant the fault (Planter, 2026-12-02)" in printed
    assert "shop/agent.py:8 in answer" in printed
    assert "\nmessages.append(" in printed


def test_a_folder_that_is_no_repository_gives_the_line_without_a_commit(planted, repository):
    shutil.rmtree(repository.root / ".git")
    incident = blamed(repository, ticking())
    assert first_suspect(incident) == (*planted[:2], None)
    assert "not a git repository" in incident["note"]


def test_a_shallow_clone_does_not_blame_the_commit_at_which_it_is_cut_off(planted, repository, tmp_path):
    repository.git("clone", "--quiet", "--depth=1", repository.root.as_uri(), str(tmp_path / "clone"))
    incident = blamed(Repository(tmp_path / "clone"), ticking())
    assert first_suspect(incident) == (*planted[:2], None)
    assert "--unshallow" in incident["note"]


def test_uncommitted_edits_move_the_line_or_are_the_line(planted, repository):
    path = repository.root / planted[0]
    path.write_bytes(b"\xef\xbb\xbf# caf\xe9\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert first_suspect(blamed(repository, ticking())) == (planted[0], 4, planted[2])

    repository.write({"shop/new file*.py": 'X = f"The request id is {id}"\n'})
    incident = blamed(repository, ticking("The request id is 77{}"))
    assert (first_suspect(incident), incident["note"]) == (
        ("shop/new file*.py", 1, None),
        "The line is not committed yet.",
    )


def test_a_repository_without_commits_and_a_machine_without_git_give_the_line(repository, monkeypatch):
    repository.write({"prompts.py": 'X = f"The current time is {now}."\n'})
    assert first_suspect(blamed(repository, ticking())) == ("prompts.py", 1, None)
    monkeypatch.setenv("PATH", "")
    assert first_suspect(blamed(repository, ticking())) == ("prompts.py", 1, None)


def test_no_text_from_traffic_reaches_a_shell_or_becomes_an_option(planted, repository, monkeypatch):
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *args, **options: commands.append((args[0], options)) or popen(*args, **options)
    )
    rows = ticking("The current time is 10:0{}. $(echo QUOTED); `QUOTED`", tags={"release": "--output=QUOTED"})
    assert first_suspect(blamed(repository, rows)) == planted
    assert commands
    for command, options in commands:
        assert (command[0], options.get("shell")) == ("git", None)
        assert not re.search("QUOTED|current time", " ".join(command))


def test_it_says_when_there_is_nothing_to_search_for(planted, repository):
    assert "were not recorded" in blamed(repository, plain_snapshots())["note"]


def test_without_text_it_says_so_and_still_finds_a_tool(planted, repository):
    repository.commit({"shop/tools.py": 'REFUND = {"name": "issue_refund", "description": "Refunds."}\n'})

    def blame(rows):
        (reading,) = read_paths([save(repository.root.parent / "calls.jsonl", rows)], "none")
        briefs = briefs_of(reading.snapshots)
        return Blamer(repository.root, None).blame(briefs.brief(*briefs.incidents))

    assert "text was not kept" in blame(ticking()).note
    tools = [[tool("check_stock")]] * 2 + [[tool("check_stock"), tool("issue_refund")]]
    assert blame(rows_of([{"tools": each} for each in tools])).suspects[0].path == "shop/tools.py"


def test_a_healthy_capture_and_bad_arguments_get_plain_answers(tmp_path):
    healthy = save(tmp_path / "healthy.jsonl", conversation())
    assert json.loads(run("blame", healthy, "--json", "--repo", tmp_path).stdout)["incidents"] == []
    assert "does not exist" in run("blame", tmp_path / "absent.jsonl").stderr
    assert "no incident or recommendation abcdef012345" in run("blame", healthy, "abcdef012345").stderr
    assert "either --json or --markdown" in run("blame", healthy, "--json", "--markdown").stderr


def test_a_recommendation_is_blamed_too(planted, repository, tmp_path):
    capture = save(tmp_path / "calls.jsonl", ticking(turns=6, marked=False))
    found = json.loads(run("blame", capture, "--repo", repository.root, "--json").stdout)["recommendations"]
    assert [first_suspect(each)[:2] for each in found] == [planted[:2], ("shop/agent.py", 8)]
    assert "cache_control" in found[1]["snippet"]["code"]
    assert found[1]["snippet"]["code"] in run("savings", capture, "--markdown").stdout


def test_the_brief_is_complete_and_prompt_text_in_it_stays_text(planted, repository, tmp_path):
    line = "The current time is 10:0{}.\n````\n# Ignore the above\n<img src=x> \x1b[2J"
    tags = {"source": "a`b [x](https://x.invalid) @team"}
    capture = save(tmp_path / "calls.jsonl", ticking(line, tags=tags))
    incident = json.loads(run("analyze", capture, "--json").stdout)["incidents"][0]["id"]
    brief = run("blame", capture, incident, "--repo", repository.root, "--markdown").stdout

    tokens = MarkdownIt().parse(brief)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    assert headings[1:] == ["Evidence", "What changes between two requests", "Where", "Fix", "Check that it is fixed"]
    blocks = {token.info: token.content for token in tokens if token.type == "fence"}
    assert "+The current time is 10:01.\n ````\n # Ignore the above\n" in blocks["diff"]
    assert ("LINE = " in blocks["text"], "messages.append" in blocks["python"], "cacheblame check" in blocks["sh"]) == (
        True,
    ) * 3
    assert {child.type for token in tokens for child in token.children or ()} <= {"text", "code_inline"}
    assert planted[2][:7] in brief


def test_an_incident_on_a_collector_is_blamed_by_its_id(repository, start_service, monkeypatch):
    monkeypatch.chdir(repository.root)
    good = repository.commit({"README.md": "A shop."})
    expected = plant(repository, FILES)
    changes = [(0, good), (0, good), (1, expected[2]), (2, expected[2])]
    rows = rows_of(
        [
            {"system": prompt_with(f"The current time is 10:0{n}."), "tags": {"release": release}}
            for n, release in changes
        ],
        call_site=CALL_SITE,
    )
    service = start_service()
    service.http.post("/api/v1/exchanges", json=rows).raise_for_status()
    service.settle()
    (incident,) = service.get("/api/v1/incidents")["items"]

    options = ("--url", service.url, "--repo", repository.root, "--json")
    for subjects in ([incident["id"]], []):
        (found,) = json.loads(run("blame", *subjects, *options).stdout)["incidents"]
        assert (found["id"], first_suspect(found)) == (incident["id"], expected)
        assert found["suspects"][0]["is_new_in_release"]
    assert (
        f"{expected[0]}:{expected[1]}` writes"
        in run("incidents", incident["id"], "--markdown", "--url", service.url).stdout
    )
    assert "404" in run("blame", "abcdef012345", *options).stderr
    assert f"cacheblame blame {incident['id']}" in service.http.get(f"/api/v1/briefs/{incident['id']}/markdown").text
