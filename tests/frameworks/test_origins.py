"""Through each framework's tasks and threads, a call keeps its line, its agent's name and its session."""

import pytest

from cacheblame.model.call_site import call_site_of
from tests.frameworks.test_frameworks import AGENTS, run
from tests.support.captures import snapshots_in
from tests.support.sdks import KEY
from tests.support.service import CACHEBLAME


@pytest.mark.parametrize("name", ["langchain", "openai-agents", "strands", "crewai", "adk"])
def test_a_call_has_its_line_agent_and_session(name, frameworks, provider, tmp_path):
    urls = {"ANTHROPIC": provider.url, "OPENAI": f"{provider.url}/v1", "GOOGLE_GEMINI": provider.url}
    variables = {f"{vendor}_BASE_URL": url for vendor, url in urls.items()}
    variables |= {f"{vendor}_API_KEY": KEY for vendor in ("ANTHROPIC", "OPENAI", "GOOGLE")}
    capture, program = tmp_path / "calls.jsonl", [frameworks / name / "bin/python", "with_session.py", name, tmp_path]
    run(CACHEBLAME, "run", "--capture", capture, "--", *program, FAULT="none", **variables)

    snapshot = snapshots_in(capture)[0]
    session = None if name == "crewai" else "ticket-7"
    assert (snapshot.tags.get("agent"), snapshot.tags.get("conversation")) == ("support", session)
    frame = call_site_of(snapshot).frames[0]
    assert (frame.path, frame.function) == ("tests/frameworks/agents/with_session.py", name.replace("-", "_"))
    assert '"Hi"' in (AGENTS / "with_session.py").read_text().splitlines()[frame.line - 1]
