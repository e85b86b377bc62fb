"""`cacheblame run`, with real programs."""

import json
import os
import pty
import signal
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

from cacheblame.files import read_paths
from tests.support.programs import find_program
from tests.support.sdks import CLAUDE, KEY
from tests.support.service import CACHEBLAME
from tests.support.stub import Provider

# A clock in the system prompt. `post` is how the program sends a request.
AGENT = f"""
import json, os, time
def agent(post, turns):
    rules = "".join(f"Rule {{number}}: answer plainly.\\n" for number in range(900))
    for turn in range(turns):
        text = f"Time: {{time.time()}}\\n{{rules}}"
        system = [{{"type": "text", "text": text, "cache_control": {{"type": "ephemeral"}}}}]
        messages = [{{"role": ("user", "assistant")[n % 2], "content": f"Turn {{n}}"}} for n in range(2 * turn + 1)]
        body = {{"model": "{CLAUDE}", "system": system, "messages": messages, "stream": turn == 1}}
        post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages?key={KEY}", json.dumps(body, indent=1).encode())
def with_requests(url, body):
    import requests
    requests.post(url, body, headers={{"x-api-key": "{KEY}"}}).raise_for_status()
def with_urllib(url, body):
    import urllib.request
    urllib.request.urlopen(url, body).read()
"""


@pytest.fixture
def run(provider, tmp_path):
    """Runs a Python program, by default with a collector that is down."""

    def start(code, *options, python=(sys.executable,), environment=None, **popen):
        (tmp_path / "shop.py").write_text(AGENT + textwrap.dedent(code))
        upstreams = dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), provider.url)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [CACHEBLAME, "run", *options, "--", *python, "shop.py"]
        env = os.environ | upstreams | (environment or {})
        return subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **streams | popen)

    return start


def test_a_python_without_cacheblame_gets_a_report_a_capture_and_its_own_streams_and_status(run, tmp_path):
    venv.create(tmp_path / "apart")
    libraries = tmp_path / "libraries"
    libraries.mkdir()
    for name in ("requests", "urllib3", "idna", "certifi", "charset_normalizer"):
        (libraries / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    (libraries / "sitecustomize.py").write_text("print('customized')")
    code = "agent(with_requests, 3); print(input(), flush=True); os._exit(3)"
    python, environment = [tmp_path / "apart/bin/python"], {"PYTHONPATH": str(libraries)}
    process = run(code, "--capture", "calls.jsonl", "--project", "shop", python=python, environment=environment)

    output, report = process.communicate("typed\n", timeout=120)

    assert (process.returncode, output) == (3, "customized\ncustomized\ntyped\n")
    assert "system_changed" in report
    assert "+Time: " in report
    [reading] = read_paths([capture := tmp_path / "calls.jsonl"], "all")
    assert [each.usage.output_tokens for each in reading.snapshots] == [7] * 3
    assert {each.project for each in reading.snapshots} == {"shop"}
    assert (KEY in capture.read_text(), capture.stat().st_mode & 0o777) == (False, 0o600)


def test_python_children_are_instrumented_and_others_use_the_proxy(run, provider, scripted_collector):
    code = """
        import subprocess, sys
        if sys.argv[1:] == ["opaque"]:
            agent(with_urllib, 1)
        else:
            agent(with_requests, 1)
        print(os.environ["ANTHROPIC_BASE_URL"], flush=True)
        if not sys.argv[1:]:
            subprocess.run([sys.executable, "shop.py", "child"], check=True)
            subprocess.run([sys.executable, "-I", "shop.py", "opaque"], env={**os.environ}, check=True)
    """
    process = run(code, "--url", scripted_collector.url, "--content", "none")
    output, errors = process.communicate(timeout=120)

    assert [url == provider.url for url in output.split()] == [True, True, False]
    assert errors == f"cacheblame: 3 model calls went to the collector at {scripted_collector.url}\n"
    assert [each.host for each in scripted_collector.snapshots] == [provider.url[7:]] * 3
    assert scripted_collector.snapshots[2].tags["source"] == "shop"
    assert not any(b"plainly" in post.body for post in scripted_collector.posts)


def test_children_use_the_proxy_however_they_start_and_keep_what_putenv_set(run, provider):
    code = """
        import subprocess
        show = 'echo "$ANTHROPIC_BASE_URL" "$PUT"'
        os.putenv("PUT", "kept")
        os.system(show)
        os.environ["ANTHROPIC_BASE_URL"] = own = os.environ["ANTHROPIC_BASE_URL"]
        subprocess.run(show, shell=True)
        os.environ["ANTHROPIC_BASE_URL"] = own + "/other"
        os.execvp("sh", ["sh", "-c", show])
    """
    first, second, changed = run(code).communicate(timeout=120)[0].splitlines()

    assert first == second
    assert first.endswith("/anthropic_base_url kept")
    assert changed == f"{provider.url}/other kept"


def test_a_program_with_its_own_hook_is_counted_once_with_its_tags(run, tmp_path):
    code = """
        import cacheblame
        cacheblame.instrument(project="own")
        with cacheblame.context(source="planner"):
            agent(with_requests, 2)
        print("noise")
    """
    report = json.loads(run(code, "--json", "--capture", "calls.jsonl").communicate(timeout=120)[0])
    assert report["summary"]["requests"] == 2
    [reading] = read_paths([tmp_path / "calls.jsonl"], "all")
    assert {(each.project, each.tags["source"]) for each in reading.snapshots} == {("own", "planner")}


def test_a_signal_reaches_the_program_and_ends_both_alike(run):
    process = run("print(flush=True); time.sleep(60)")
    process.stdout.readline()
    process.terminate()
    assert "no model call" in process.communicate(timeout=60)[1]
    assert process.returncode == -signal.SIGTERM


def test_the_program_has_the_terminal_and_gets_ctrl_c_once(run):
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, awaited := {signal.SIGINT, signal.SIGUSR1})
        print(os.tcgetpgrp(0) == os.getpgrp(), flush=True)
        for _ in range(2):
            print(signal.Signals(signal.sigwait(awaited)).name, flush=True)
    """
    keyboard, terminal = pty.openpty()
    process = run(code, stdin=None, preexec_fn=lambda: take_terminal(terminal))
    assert process.stdout.readline() == "True\n"
    os.write(keyboard, b"\x03")
    assert process.stdout.readline() == "SIGINT\n"
    process.send_signal(signal.SIGUSR1)
    assert (process.communicate(timeout=60)[0], process.returncode) == ("SIGUSR1\n", 0)
    os.close(keyboard)
    os.close(terminal)


def take_terminal(terminal):
    os.setsid()
    os.dup2(os.open(os.ttyname(terminal), os.O_RDWR), 0)


def test_a_command_that_does_not_exist_is_named(run):
    process = run("", python=["no-such-program"])
    assert "cannot run no-such-program" in process.communicate(timeout=60)[1]
    assert process.returncode == 127


def run_unconfigured(provider, tmp_path, *command):
    """Runs a command without any base-URL variable, while the stub stands for every provider's own address."""
    code = f"""if True:
        from cacheblame_cli.main import main
        from cacheblame_cli.run.environment import PROVIDERS
        from cacheblame.integrations import under_run
        PROVIDERS.update(dict.fromkeys(PROVIDERS, "{provider.url}"))
        under_run.ANTHROPIC = "{provider.url}"
        main()
    """
    env = {name: value for name, value in os.environ.items() if not name.endswith("_BASE_URL")}
    command = [sys.executable, "-c", code, "run", "--json", "--", *command]
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120, check=True)


def test_node_is_seen_at_a_provider_and_keeps_a_base_url_from_its_own_file(provider, tmp_path):
    (tmp_path / "agent.mjs").write_text(f"""
        const body = JSON.stringify({{model: "{CLAUDE}", messages: [{{role: "user", content: "Hi"}}]}});
        for (const url of ["{provider.url}", process.env.ANTHROPIC_BASE_URL ?? process.argv[2]])
            await (await fetch(`${{url}}/v1/messages`, {{method: "POST", body}})).json();
        const usual = globalThis[Symbol.for("undici.globalDispatcher.1")];
        class ProxyAgent {{ dispatch(...all) {{ return usual.dispatch(...all); }} }}
        for (const dispatcher of [new ProxyAgent(), {{dispatch: usual.dispatch.bind(usual)}}])
            await (await fetch("{provider.url}/v1/messages", {{method: "POST", body, dispatcher}})).json();
    """)
    with Provider() as gateway:
        done = run_unconfigured(provider, tmp_path, find_program("node"), "agent.mjs", gateway.url)
    assert (len(provider.requests), len(gateway.requests)) == (3, 1)
    assert json.loads(done.stdout)["summary"]["requests"] == 2


def test_a_node_process_that_outlives_the_command_still_reaches_its_upstream(run, provider, tmp_path):
    (tmp_path / "daemon.mjs").write_text("""
        import {existsSync} from "node:fs";
        while (existsSync(process.env.CACHEBLAME_RUN_SPOOL)) await new Promise((resolve) => setTimeout(resolve, 20));
        console.log((await fetch(`${process.env.ANTHROPIC_BASE_URL}/v1/models`)).status);
    """)
    process = run(f"os.system('{find_program('node')} daemon.mjs &')")
    assert process.communicate(timeout=120)[0] == "200\n"


def test_only_claude_code_is_given_a_base_url_that_was_not_set(provider, tmp_path):
    for name in ("claude", "agent"):
        (tmp_path / name).write_text('#!/bin/sh\necho "url=$ANTHROPIC_BASE_URL$OPENAI_BASE_URL"')
        (tmp_path / name).chmod(0o755)
    assert "url=http://127.0.0.1:" in run_unconfigured(provider, tmp_path, "./claude").stderr
    assert "url=\n" in run_unconfigured(provider, tmp_path, "./agent").stderr
