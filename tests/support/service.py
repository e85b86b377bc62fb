"""A real `cacheblame serve` process."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

CACHEBLAME = str(Path(sys.executable).with_name("cacheblame"))


def wait_for(condition, seconds=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_listening(process, port):
    def listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listening)


class Service:
    """`http` is a client for it, which sends `key` if that is set."""

    def __init__(self, database, log, arguments=(), env=None, key=None, port=0):
        self.database, self.key, self.port = str(database), key, port
        self._log, self._arguments, self._env = log, [*map(str, arguments)], env or {}

    def launch(self):
        command = [CACHEBLAME, "serve", "--port", str(self.port), "--database", self.database, *self._arguments]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, env=os.environ | self._env, stdout=log, stderr=log)
        return self

    def wait_until_up(self):
        def announced_port():
            assert self.process.poll() is None, self.log
            return re.search(r"Listening on http://\S+:(\d+)", self.log)

        self.port = int(wait_for(announced_port)[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = self.client(self.key)
        return self

    def start(self):
        """After `stop` or `kill`, it comes back on the same port."""
        return self.launch().wait_until_up()

    @property
    def log(self):
        return self._log.read_text()

    def client(self, key=None):
        headers = {"Connection": "close"} | ({"Authorization": f"Bearer {key}"} if key else {})
        return httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def settle(self):
        """Waits until everything stored has been judged."""
        wait_for(lambda: self.get("/api/v1/summary")["pending"] == 0)

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def collector_process():
    """Gives the URL of a collector with an empty database, for a benchmark of something else."""
    with TemporaryDirectory() as folder:
        service = Service(Path(folder, "cacheblame.db"), Path(folder, "log")).launch()
        try:
            yield service.wait_until_up().url
        finally:
            service.kill()
