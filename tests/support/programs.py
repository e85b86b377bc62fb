"""The programs that tests run."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


def find_program(name):
    postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *postgres]))
    return path or missing(name)


def missing(name):
    """Skips the test, except in CI, which must have every program."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def run_application(provider, body, **environment):
    """Runs Python code in which `call(name)` makes a recorded model call. Gives its exit code and both outputs."""
    head = f"""
        import multiprocessing, os, signal, threading, cacheblame, httpx2

        def call(name, stream=False):
            cacheblame.instrument()
            http = httpx2.Client(verify=False)  # the stub has no TLS, and loading certificates is slow
            body = {{"model": "m", "messages": [{{"role": "user", "content": name}}], "stream": stream}}
            with cacheblame.context(conversation=name):
                return http.send(http.build_request("POST", "{provider.url}/v1/messages", json=body), stream=stream)
    """
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(head) + textwrap.dedent(body)]
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    return ended.returncode, ended.stdout, ended.stderr
