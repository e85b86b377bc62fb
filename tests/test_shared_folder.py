"""Tests that need ../shared never pass or skip unnoticed."""

import pytest

from tests.fixtures import shared as plugin


@pytest.fixture
def run(pytester):
    checkout = pytester.mkdir("checkout")
    (checkout / "pytest.ini").touch()
    (checkout / "test_real.py").write_text("def test_real(shared): pass")
    return lambda: pytester.runpytest_inprocess(checkout, plugins=[plugin])


def test_a_run_without_the_folder_passes_and_says_what_it_left_out(run):
    result = run()
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*NOT CHECKED AGAINST REAL CAPTURES*", "Tests skipped because * checkout: 1."])


def test_an_incomplete_folder_fails_the_run(run, pytester):
    pytester.mkdir("shared")
    result = run()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*shared lacks tools/score.py*"])
