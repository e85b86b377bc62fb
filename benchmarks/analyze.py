"""`cacheblame analyze` on generated Claude Code logs, beside ccusage where npx can install it.

Each program runs three times, in turns, with the logs in the page cache, and its best time counts, start-up included.
A further run takes the peak memory of its processes together, in which a page that they share counts once.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import psutil

from tests.support.agent_logs import START, Transcript, tool_use

CCUSAGE = "ccusage@20.0.24"
TEXT = "".join(path.read_text("utf-8") for path in sorted(Path(os.__file__).parent.glob("[a-f]*.py")))


def write_session(number: int, path: Path) -> int:
    """As in real logs, a request takes about four rows and 9 KB, and one in fifty misses. Returns the requests."""
    draw = random.Random(number)
    log = Transcript(f"session-{number}", START + timedelta(minutes=17 * number))

    def text(median: int) -> str:
        start = draw.randrange(len(TEXT) // 2)
        return TEXT[start : start + int(draw.lognormvariate(0, 1.1) * median) + 1]

    requests, cached = draw.randint(5, 250), 0
    log.user(text(200))
    for turn in range(requests):
        name, call = f"msg_{number:012}{turn:012}", f"toolu_{number:012}{turn:012}"
        read = cached if draw.random() > 0.02 else 0
        write = cached - read + (draw.randint(100, 900) if cached else 18_000)
        cached = read + write
        if draw.random() < 0.3:
            log.answer(name, read, write, 2, part={"type": "thinking", "thinking": text(300), "signature": "E" * 900})
        if draw.random() < 0.45:
            log.answer(name, read, write, 2, part={"type": "text", "text": text(150)})
        log.answer(name, read, write, draw.randint(50, 900), part=tool_use(call, command=text(300)))
        output = text(1_200)
        log.result(call, output, toolUseResult={"stdout": output, "stderr": "", "interrupted": False})
        if draw.random() < 0.4:
            log.row("attachment", attachment={"type": "task_reminder", "content": text(1_000)})
        if draw.random() < 0.8:
            log.rows.append({"type": "last-prompt", "lastPrompt": text(100), "sessionId": f"session-{number}"})
        if draw.random() < 0.15:
            log.wait(draw.expovariate(1 / 60)).user(text(200))
    log.save(path)
    return requests


def write_logs(folder: Path, megabytes: int) -> tuple[int, int]:
    """Returns the bytes and the requests written."""
    size = requests = number = 0
    while size < megabytes * 10**6:
        path = folder / "projects" / f"project-{number % 7}" / f"session-{number}.jsonl"
        requests += write_session(number, path)
        size += path.stat().st_size
        number += 1
    return size, requests


def cpu_seconds_of_children() -> float:
    return os.times().children_user + os.times().children_system


def run_once(command: list[str], env: dict[str, str]) -> tuple[float, float, dict]:
    """The seconds that it took, those of CPU, and its JSON output."""
    started, cpu_before = time.perf_counter(), cpu_seconds_of_children()
    output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - started, cpu_seconds_of_children() - cpu_before, json.loads(output)


def peak_bytes(command: list[str], env: dict[str, str]) -> int:
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, env=env), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True))))
        time.sleep(0.02)
    return peak


def install_ccusage(env: dict[str, str]) -> str | None:
    if not shutil.which("npx"):
        return None
    command = ["npx", "--yes", "--package", CCUSAGE, "--call", "command -v ccusage && ccusage --version"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    return None if done.returncode else done.stdout.splitlines()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1_000)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as scratch:
        logs, home = Path(scratch, "logs"), Path(scratch, "home")
        size, requests = write_logs(logs, megabytes)
        print(f"analyze: {size / 1e6:,.0f} MB of Claude Code logs, {requests:,} requests")
        # Neither program may see this user's own logs or settings.
        inherited = {name: value for name, value in os.environ.items() if name.upper().startswith(("NPM_", "NODE_"))}
        env = inherited | {"PATH": os.environ["PATH"], "HOME": str(home), "CLAUDE_CONFIG_DIR": str(logs)}
        commands = {"cacheblame": [str(Path(sys.executable).with_name("cacheblame")), "analyze", str(logs), "--json"]}
        if ccusage := install_ccusage(env):
            commands[CCUSAGE] = [ccusage, "claude", "daily", "--offline", "--json"]
        rounds = [{name: run_once(command, env) for name, command in commands.items()} for _ in range(3)]
        best = {name: min((each[name] for each in rounds), key=lambda run: run[0]) for name in commands}
        for name, (seconds, cpu, _) in best.items():
            peak = peak_bytes(commands[name], env) / 1e6
            print(f"{name:18} {size / 1e6 / seconds:5.0f} MB/s {seconds:6.2f} s {cpu:6.2f} s of CPU {peak:5.0f} MB")
        summary = best["cacheblame"][2]["summary"]
        assert summary["requests"] == requests
        if ccusage:
            assert best[CCUSAGE][2]["totals"]["cacheReadTokens"] == summary["cache_read_tokens"]
            print(f"cacheblame reads at {best[CCUSAGE][0] / best['cacheblame'][0]:.2f} of ccusage's rate")
        else:
            print(f"{CCUSAGE} could not be installed")


if __name__ == "__main__":
    main()
