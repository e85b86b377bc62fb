"""One `cacheblame run` from start to end."""

import asyncio
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NoReturn

import click

from cacheblame.client import client
from cacheblame.model.vocabulary import DEFAULT_PROJECT
from cacheblame.options import DEFAULT_CONTENT, Options
from cacheblame.transport.http import DEFAULT_URL
from cacheblame_cli.doctor import examine
from cacheblame_cli.proxy.relay import listen, serve
from cacheblame_cli.proxy.upstream import Upstreams
from cacheblame_cli.run.calls import MAX_REPORTED, CallIntake
from cacheblame_cli.run.environment import find_upstreams, program_environment
from cacheblame_cli.run.process import Program, exit_as
from cacheblame_detector.detector import Detector
from cacheblame_detector.formatting import counted

_FLUSH_SECONDS = 10
_CLOSING_SECONDS = 0.02
_INTERPRETERS = ("node", "bun", "deno", "tsx", "npx", "python", "ruby", "sh", "bash")


def run_watched(
    command: Sequence[str], options: Options, detector: Detector, *, capture: Path | None, report: bool, as_json: bool
) -> NoReturn:
    checkup = examine(options.collector.url, options.key, None)
    if checkup.problem and not checkup.reachable and options.collector.url == DEFAULT_URL:
        options = options._replace(sends=False)  # none is meant to run; any other collector may yet come back
    elif checkup.problem:
        _say(checkup.problem)
    report = report or bool(checkup.problem)
    upstreams, left_alone = find_upstreams(os.environ)
    with ExitStack() as stack:
        spool = stack.enter_context(TemporaryDirectory(prefix="cacheblame-run-", ignore_cleanup_errors=True))
        file = stack.enter_context(_open_capture(capture)) if capture else None
        intake = CallIntake(spool, options, _program_name(command), reports=report, capture=file)
        listener = listen(0)
        environment = program_environment(command[0], os.environ, spool, upstreams, listener.getsockname()[1])
        program = Program(command, environment | _as_variables(options), to_stderr=as_json)
        with intake, _proxying(listener, upstreams, options._replace(spool=spool, sends=False)):
            status = program.wait()

    if not intake.calls:
        _say("The program made no model call that could be seen.")
        _say("If it is not in Python, export the base URL that it uses, as ANTHROPIC_BASE_URL or OPENAI_BASE_URL.")
        for variable, reason in left_alone.items():
            _say(f"{variable} did not go through the proxy: {reason}.")
    elif options.sends:
        delivered = client.flush(_FLUSH_SECONDS, retry=False) and not client.outcomes.dropped()
        calls, collector = counted(intake.calls, "model call"), f"the collector at {options.collector.url}"
        if delivered:
            _say(f"{calls} went to {collector}")
        elif client.outcomes.has_delivered:
            _say(f"Only some of {calls} got to {collector}")
        else:
            _say(f"{calls} did not get to {collector}")
    if len(intake.snapshots) == MAX_REPORTED:
        _say(f"The report is on the last {MAX_REPORTED:,} calls.")
    if intake.snapshots or as_json:
        from cacheblame_cli.files.inputs import Inputs  # imported only now, so that the program starts sooner
        from cacheblame_cli.files.reporting import report_on

        report_on(Inputs(list(intake.snapshots)), detector, as_json=as_json, stderr=True)
    exit_as(status)


@contextmanager
def _proxying(listener: socket.socket, upstreams: Upstreams, options: Options) -> Iterator[None]:
    loop = asyncio.new_event_loop()
    serving = loop.create_task(serve(listener, upstreams, options))
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([serving])], daemon=True)
    thread.start()
    yield
    # The loop first sees the program's connections close, which ends and records the calls on them.
    loop.call_soon_threadsafe(lambda: loop.call_later(_CLOSING_SECONDS, serving.cancel))
    thread.join()


def _as_variables(options: Options) -> dict[str, str]:
    """The command's options, for the hook inside the program. Defaults stay unset, so that it can set its own."""
    settings = {name: options.tags.get(name) for name in ("project", "environment", "release")}
    settings |= {"url": options.url, "key": options.key, "content": options.content}
    defaults = {"project": DEFAULT_PROJECT, "url": DEFAULT_URL, "content": DEFAULT_CONTENT}
    return {
        f"CACHEBLAME_{name.upper()}": text for name, text in settings.items() if text and text != defaults.get(name)
    }


def _open_capture(path: Path) -> BinaryIO:
    try:  # unbuffered, so that each call is there at once; and private, since it holds whole conversations
        return open(path, "wb", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        raise click.BadParameter(f"{path}: {error.strerror}", param_hint="--capture") from None


def _program_name(command: Sequence[str]) -> str:
    """The source of calls that name none: `agent` for `node --inspect src/agent.mjs`."""
    name = Path(command[0]).name
    script = next((word for word in command[1:] if not word.startswith("-") and os.path.isfile(word)), None)  # noqa: PTH113
    return Path(script).stem if script and name.startswith(_INTERPRETERS) else name


def _say(message: str) -> None:
    click.echo(f"cacheblame: {message}", err=True)
