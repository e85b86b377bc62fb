import io
import os
import pty
import re
import stat
import subprocess
import sys

import pytest
from rich.console import Console

from cacheblame_cli.terminal import print_diff
from cacheblame_detector.diff.hunks import diff_lines
from cacheblame_detector.formatting import dollars
from tests.support.agent_logs import Transcript
from tests.support.captures import analyzed, conversation, run, save
from tests.support.service import CACHEBLAME

HOSTILE = "[bold]\x1b]0;title\x07 :smile: \u202e"


@pytest.fixture
def broken(tmp_path):
    return save(tmp_path / "in" / "broken.jsonl", conversation(edit="Be kind."))


def test_the_report_gives_totals_the_incident_its_fix_and_its_diff(broken):
    [finding] = analyzed(broken)["findings"]
    result = run("analyze", broken)
    assert (result.exit_code, result.stderr) == (0, "")
    words = " ".join(result.stdout.split())
    for expected in ("Requests 4", "1 incident, 1 finding", "system_changed msg_a2", finding["fix"]):
        assert expected in words
    assert "\n-Be brief.\n+Be kind.\n" in result.stdout


def test_a_healthy_capture_is_said_to_be_so(tmp_path):
    assert "No cache misses." in run("analyze", save(tmp_path / "fine.jsonl", conversation())).stdout


def test_problems_go_to_standard_error_and_leave_the_json_alone(broken):
    expected = run("analyze", broken, "--json").stdout
    broken.write_text(broken.read_text() + "oops\n")
    (broken.parent / "notes.md").write_text("# Notes\n")
    result = run("analyze", broken.parent, "--json")
    assert (result.exit_code, result.stdout) == (0, expected)
    assert "broken.jsonl:5: " in result.stderr
    assert "notes.md: in no known format" in result.stderr


def test_a_flood_of_problems_is_counted_rather_than_printed(broken):
    broken.write_text(broken.read_text() + "oops\n" * 50)
    for number in range(25):
        (broken.parent / f"{number}.txt").write_text("A saved result.")
    errors = run("analyze", broken.parent).stderr
    assert len(errors.splitlines()) == 42
    assert "broken.jsonl: and 30 more problems" in errors
    assert "and 5 more files in no known format" in errors


@pytest.mark.parametrize("text", ["", "a,b\n"])
def test_input_with_nothing_to_read_is_an_error_that_lists_the_formats(tmp_path, text):
    (tmp_path / "file").write_text(text)
    result = run("analyze", tmp_path, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Claude Code, Codex and pi" in result.stderr


def test_text_from_the_input_stays_text(tmp_path):
    rows = conversation(edit=HOSTILE)
    rows[2]["id"] = HOSTILE
    save(tmp_path / "calls.jsonl", rows)
    (tmp_path / HOSTILE).write_text("x")
    result = run("analyze", tmp_path)
    assert not re.search("[\x1b\x07\u202e]", result.output)
    assert result.output.count("[bold]\\x1b]0;title\\x07 :smile: \\u202e") >= 3


def test_text_that_the_locale_cannot_show_is_spelled_out(tmp_path):
    command = [CACHEBLAME, "analyze", save(tmp_path / "calls.jsonl", conversation(edit="Sé amable."))]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)
    assert rb"+S\xe9 amable." in done.stdout


def test_thousands_of_findings_make_a_short_report_unless_all_are_asked_for(tmp_path):
    log = Transcript()
    for number in range(2_001):
        log.wait(900).user()
        log.answer(f"msg_{number}", 0, 20_000)
    short = run("analyze", log.save(tmp_path / "log.jsonl")).stdout
    assert len(short.splitlines()) < 60
    assert "lost in 2,000 misses" in short
    assert len(set(re.findall(r"msg_\d+", short))) == 1
    assert len(set(re.findall(r"msg_\d+", run("analyze", tmp_path, "--all").stdout))) >= 2_000


def test_diffs_are_private_files_inside_their_folder_whatever_the_ids(tmp_path):
    for name, request_id in [("a", "../../x/y"), ("b", "..\\..\\x\\y")]:
        rows = conversation(name, edit="Be kind.")
        rows[2]["id"] = request_id
        save(tmp_path / "in" / name, rows)
    run("analyze", tmp_path / "in", "--diffs", tmp_path / "out" / "diffs")
    written = sorted(path for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert [path.name for path in written] == [f"000{number}-system_changed-______x_y.diff" for number in (1, 2)]
    assert all("+Be kind.\n" in path.read_text() and stat.S_IMODE(path.stat().st_mode) == 0o600 for path in written)


def test_a_folder_for_diffs_that_cannot_be_made_is_a_clear_error(broken):
    result = run("analyze", broken, "--diffs", broken / "diffs")
    assert (result.exit_code, "Cannot write diffs" in result.stderr) == (1, True)


def test_the_progress_bar_shows_on_a_terminal_and_never_on_standard_output(broken):
    script = "from cacheblame_cli.main import main\nfrom cacheblame_cli.files import inputs\n"
    script += "inputs._PROGRESS_DELAY_SECONDS = 0\nmain()"
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", script, "analyze", broken, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Reading" in shown.read(10_000)
    assert done.stdout.decode() == run("analyze", broken, "--json").stdout


def test_a_diff_highlights_the_words_that_changed():
    console = Console(file=io.StringIO(), force_terminal=True, color_system="standard", no_color=False)
    print_diff(console, (diff_lines("system", ["It is now noon here"], ["It is now night here"]),))
    assert re.findall(r"\x1b\[1;7;3\dm(\w+)", console.file.getvalue()) == ["noon", "night"]


def test_dollars_never_show_an_unknown_or_small_amount_as_zero():
    amounts = [None, 0, 0.00001, 0.004, 1234.5, -2]
    assert [*map(dollars, amounts)] == ["unknown", "$0.00", "<$0.0001", "$0.0040", "$1,234.50", "-$2.00"]


def test_a_long_removal_is_shortened_so_that_what_replaced_it_shows(tmp_path):
    rows = conversation(edit="Be kind.")
    for row in rows[:2]:
        row["request"]["system"][0]["text"] = (
            "".join(f"Old line {number}.\n" for number in range(60)) + row["request"]["system"][0]["text"]
        )
    capture = save(tmp_path / "long.jsonl", rows)
    short, whole = run("analyze", capture).stdout, run("analyze", capture, "--all").stdout
    assert "+Be kind." in short and "Old line 30." not in short and "cut short" in short
    assert "Old line 30." in whole and "cut short" not in whole
