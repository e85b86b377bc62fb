"""The code to paste, for the libraries that need an environment of their own."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import snippet_runner
from tests.support.captures import snapshots_in
from tests.support.programs import find_program
from tests.support.service import CACHEBLAME
from tests.support.snippet_checks import BEDROCK_CLAUDE, CLAUDE, GPT, SnippetChecks


@pytest.mark.parametrize(
    ("stack", "api", "model"),
    [
        ("langchain-agent", "anthropic", CLAUDE),
        ("langchain-agent", "bedrock-converse", BEDROCK_CLAUDE),
        ("langchain", "bedrock-converse", BEDROCK_CLAUDE),
        ("langchain", "openai-chat", GPT),
        ("langchain", "openai-responses", GPT),
        ("litellm", "anthropic", CLAUDE),
        ("litellm", "openai-chat", GPT),
        ("strands", "anthropic", CLAUDE),
        ("strands", "bedrock-converse", BEDROCK_CLAUDE),
        ("sdk-js", "anthropic", CLAUDE),
        ("sdk-js", "openai-chat", GPT),
        ("sdk-js", "openai-responses", GPT),
        ("ai-sdk", "openai-responses", GPT),
        ("ai-sdk", "anthropic", CLAUDE),
    ],
)
def test_snippets_send_the_planned_markers_and_remove_the_findings(stack, api, model, frameworks, provider, tmp_path):
    jobs_file, capture = tmp_path / "jobs.json", tmp_path / "calls.jsonl"
    if stack in ("sdk-js", "ai-sdk"):
        (tmp_path / "node_modules").symlink_to(frameworks / "node/node_modules")
        program = [find_program("node"), shutil.copy(Path(__file__).with_name("snippet_runner.mjs"), tmp_path)]
    else:
        python = frameworks / stack.removesuffix("-agent") / "bin/python"
        program = [python, shutil.copy(snippet_runner.__file__, tmp_path), provider.url]

    def execute(jobs):
        jobs_file.write_text(json.dumps(jobs))
        capture.unlink(missing_ok=True)
        command = [CACHEBLAME, "run", "--capture", capture, "--", *program, jobs_file]
        environment = os.environ | {"ANTHROPIC_BASE_URL": provider.url, "OPENAI_BASE_URL": f"{provider.url}/v1"}
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return snapshots_in(capture)

    SnippetChecks(stack, api, model, execute).check_all()
