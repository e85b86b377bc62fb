"""A real PostgreSQL server on a free loopback port, for tests and benchmarks."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from tests.support.programs import find_program
from tests.support.service import free_port, wait_until_listening


class Postgres:
    """A context manager. `stop` and `start` restart it on the same port."""

    def __init__(self, *, durable=False, programs=None, options=""):
        self._programs = Path(programs or Path(find_program("initdb")).parent)
        self._folder = Path(tempfile.mkdtemp(prefix="cacheblame-postgres-"))
        self._options = options if durable else f"{options} -c fsync=off"
        self._numbers = itertools.count()
        self._running = False
        self.port = free_port()

    def __enter__(self):
        if os.geteuid() == 0:
            shutil.chown(self._folder, "postgres")
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' {self._options}"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)
        self._running = True

    def stop(self):
        """Ends the server as a crash would."""
        if self._running:
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")
        self._running = False

    @contextmanager
    def frozen(self):
        """Its sockets stay open, and nothing answers."""
        server = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        server.suspend()
        processes = [server, *server.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def create_database(self, template="template1"):
        """The URL of a new database, which by default is empty."""
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        as_user = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []  # it refuses to run as root
        command = [*as_user, self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, cwd=self._folder, stdout=subprocess.DEVNULL)


@contextmanager
def pgbouncer(url, mode="transaction"):
    """A PgBouncer with its default settings in front of a database. Gives the URL to use instead."""
    server, port = urlsplit(url), free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as settings:
        settings.write(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = {mode}\n"
        )
        settings.flush()
        as_user = ["--user=postgres"] if os.geteuid() == 0 else []
        with subprocess.Popen([find_program("pgbouncer"), "--quiet", *as_user, settings.name]) as process:
            try:
                wait_until_listening(process, port)
                yield url.replace(f":{server.port}/", f":{port}/")
            finally:
                process.kill()
