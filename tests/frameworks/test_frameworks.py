"""A small agent in each framework, against the stub. docs/frameworks.md has the results as a table."""

import json
import os
import secrets
import subprocess
from pathlib import Path

import pytest

from cacheblame.files import read_paths
from cacheblame_detector.analysis import analyze
from cacheblame_detector.detector import Detector
from tests.frameworks.provider import ToolCallingProvider
from tests.support.sdks import KEY
from tests.support.service import CACHEBLAME, free_port, wait_for

AGENTS = Path(__file__).with_name("agents")
PYTHON = ["litellm", "langchain", "openai-agents", "pydantic-ai", "strands", "crewai", "adk"]
NODE = ["vercel", "anthropic"]
CAUSES = {"none": set(), "clock": {"system_changed"}, "reorder": {"tools_changed"}}


@pytest.fixture
def provider(monkeypatch, frameworks):
    with ToolCallingProvider() as provider:
        for name, path in {"ANTHROPIC": "", "OPENAI": "/v1", "GOOGLE_GEMINI": ""}.items():
            monkeypatch.setenv(f"{name}_BASE_URL", provider.url + path)
            monkeypatch.setenv(f"{name.removesuffix('_GEMINI')}_API_KEY", KEY)
        monkeypatch.setenv("NODE_PATH", str(frameworks / "node/node_modules"))
        yield provider


def agent(frameworks, name):
    """The command that runs it, and the start of the source that its calls must have."""
    script = f"with_{name.replace('-', '_')}"
    if name in NODE:
        return ["node", f"{script}.cjs"], script
    return [frameworks / name / "bin/python", f"{script}.py"], "__main__."


def run(*command, **environment):
    ended = subprocess.run(
        command, cwd=AGENTS, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert ended.returncode == 0, ended.stderr
    assert "cacheblame is missing" not in ended.stderr
    return ended.stdout


def check(snapshots, provider, source, fault):
    assert len(snapshots) == len(provider.usages)
    assert sum(not each.unanswered for each in snapshots) == 6
    assert {each.tags["source"][: len(source)] for each in snapshots} == {source}
    report = analyze(snapshots, Detector())
    assert {finding.cause for finding in report.findings} == CAUSES[fault]
    assert all(finding.lost_usd > 0 for finding in report.findings)


@pytest.mark.parametrize("fault", CAUSES)
@pytest.mark.parametrize("name", PYTHON + NODE)
def test_with_no_change_to_the_program(name, fault, frameworks, provider, tmp_path):
    command, source = agent(frameworks, name)
    version = {"ANTHROPIC_BASE_URL": f"{provider.url}/v1"} if name == "vercel" else {}
    capture = tmp_path / "calls.jsonl"
    report = json.loads(run(CACHEBLAME, "run", "--json", "--capture", capture, "--", *command, FAULT=fault, **version))

    [reading] = read_paths([capture], "all")
    check(reading.snapshots, provider, source, fault)
    assert {finding["cause"] for finding in report["findings"]} == CAUSES[fault]


@pytest.mark.parametrize("name", PYTHON)
def test_with_one_line(name, frameworks, provider, delivered):
    command, source = agent(frameworks, name)
    run(*command, FAULT="clock", INSTRUMENT="1")
    check(delivered(), provider, source, "clock")


def test_a_watched_client_that_litellm_ignores_is_warned_of_and_one_that_it_uses_is_not(
    frameworks, provider, delivered, scripted_collector
):
    command = [frameworks / "litellm/bin/python", "litellm_with_watch.py"]
    ended = subprocess.run(command, cwd=AGENTS, capture_output=True, text=True, timeout=300, check=True)

    assert ended.stderr.count("Call cacheblame.instrument() instead") == 1
    assert scripted_collector.drops == {"unsupported_sdk": 1}
    assert (len(provider.usages), [each.model for each in delivered()]) == (2, ["gpt-4o"])


def test_litellms_gateway_with_a_line_in_its_config(
    frameworks, provider, delivered, scripted_collector, tmp_path, monkeypatch
):
    url = f"http://127.0.0.1:{free_port()}"
    command = [frameworks / "litellm/bin/litellm", "--config", "gateway.yaml"]
    command += ["--host", "127.0.0.1", "--port", url.rpartition(":")[2]]
    monkeypatch.setenv("LITELLM_MASTER_KEY", f"sk-{secrets.token_hex(32)}")
    log = tmp_path / "gateway.log"
    with log.open("w") as output, subprocess.Popen(command, cwd=AGENTS, stdout=output, stderr=output) as gateway:
        try:
            wait_for(lambda: f"Uvicorn running on {url}" in log.read_text() or gateway.poll() is not None, 240)
            assert gateway.poll() is None, log.read_text()
            for fault in CAUSES:
                provider.cache = type(provider.cache)()
                provider.usages.clear()
                scripted_collector.snapshots.clear()
                run(frameworks / "litellm/bin/python", "with_gateway.py", FAULT=fault, OPENAI_BASE_URL=url)
                wait_for(lambda: len(delivered()) >= 6)
                check(delivered(), provider, "support-bot", fault)
        finally:
            gateway.terminate()

    tags = {"team": "support", "key_alias": "support-bot", "end_user": "customer-7", "model_alias": "support-model"}
    assert [(each.model, each.tags.items() >= tags.items()) for each in delivered()] == [
        ("claude-sonnet-4-5", True)
    ] * 6
