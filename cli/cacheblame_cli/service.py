"""Assembles the service: API, dashboard and workers in one process."""

import errno
import logging
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import click
import uvicorn

from cacheblame.parsing.times import DAY_US
from cacheblame.transport.addresses import is_loopback
from cacheblame_cli.http_protocol import LimitedHeaders
from cacheblame_collector.access.keys import Keyring
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.alerts.workers import alert_workers
from cacheblame_collector.app import create_app
from cacheblame_collector.child import LOG_FORMAT, InChild, tune_garbage_collection
from cacheblame_collector.clock import now_us
from cacheblame_collector.db.sqlite import empty_log
from cacheblame_collector.db.store import Store
from cacheblame_collector.detection.judging import judge_task
from cacheblame_collector.detection.worker import judge_pending
from cacheblame_collector.incidents.review import IncidentReview
from cacheblame_collector.maintenance.rejudge import Upgrade
from cacheblame_collector.maintenance.retention import prune
from cacheblame_collector.savings.worker import Forecaster
from cacheblame_collector.workers import Worker
from cacheblame_dashboard.app import create_dashboard

_log = logging.getLogger(__name__)
_FIRST_KEY = "`cacheblame keys create --role admin`, with the same --database"


def serve(
    store: Store,
    host: str,
    port: int,
    *,
    public_url: str | None = None,
    alerting: Alerting | None = None,
    retention_days: float | None = None,
    simulated: bool = False,
    on_ready: Callable[[str], None] = lambda url: None,
) -> None:
    """Returns after SIGINT or SIGTERM. `on_ready` is given the service's URL."""
    _log_to_stderr()
    family, address = _resolve(host, port)
    exposed = not is_loopback(address[0])
    has_key = any(not key.revoked for key in Keyring(store).listed())
    if exposed and not has_key:
        raise click.ClickException(f"{host} is not a loopback address, so it needs a key. Run {_FIRST_KEY}.")
    listener = _listen(family, address)
    name = socket.gethostname() if ip_address(address[0]).is_unspecified else host  # 0.0.0.0 is of no use in a link
    url = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"

    # The judge also looks by itself, for what another collector stored or left behind.
    judging = InChild(store, judge_task)
    judge = Worker("Judging", partial(judge_pending, store, judging), rest_seconds=1)
    workers = [judge, Worker("Upgrading verdicts", Upgrade(store).step, rest_seconds=3_600)]
    forecaster = Forecaster(store)
    workers.append(Worker("Forecasting savings", forecaster.step, rest_seconds=2))
    workers.append(Worker("Reviewing incidents", IncidentReview(store).step, rest_seconds=1, max_load=0.05))
    alerting = replace(alerting or Alerting(), service_url=public_url or url)
    workers += alert_workers(store, alerting)
    if path := store.path:  # so that deleted text leaves the files also when little is written
        workers.append(Worker("Emptying the log", partial(_empty_log, path), rest_seconds=30))
    if retention_days:
        kept_us = int(retention_days * DAY_US)
        workers.append(Worker("Retention", lambda: prune(store, now_us() - kept_us), rest_seconds=60))
    app = create_app(
        store,
        dashboard=create_dashboard(store, simulated=simulated),
        public_url=public_url,
        keys_required=exposed,
        alerting=alerting,
        wake_judge=judge.wake,
    )
    config = uvicorn.Config(
        app,
        http=LimitedHeaders,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=10,
    )
    _tune_interpreter()
    _allow_many_connections()
    server = uvicorn.Server(config)
    for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises it again when done, which would skip the cleaning up
        signal.signal(stop, server.handle_exit)
    with listener, ExitStack() as running:
        running.callback(judging.close)
        for worker in workers:
            worker.start()
            running.callback(worker.stop)
        running.callback(forecaster.close)
        _log.info("Database: %s", store)
        if public_url and not has_key:
            _log.warning("Every request will be refused until there is a key. Run %s.", _FIRST_KEY)
        _log.info("Listening on %s", url)
        on_ready(url)
        server.run([listener])


def _empty_log(path: Path) -> int:
    empty_log(path)
    return 0  # nothing more to do until next time


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[str, int]]:
    try:
        # Where a name has both kinds of address, IPv4 comes first: senders default to 127.0.0.1.
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise click.ClickException(f"cannot listen on {host!r}: {error}") from None
    return family, (str(address[0]), port)


def _listen(family: socket.AddressFamily, address: tuple[str, int]) -> socket.socket:
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise click.ClickException(f"port {address[1]} is already in use: choose another with --port") from None
        raise click.ClickException(f"cannot listen on {address[0]}, port {address[1]}: {error.strerror}") from None


def _tune_interpreter() -> None:
    tune_garbage_collection()
    # sqlite3 gives up the interpreter for each row, so beside a busy judge a query waits this long for each row.
    sys.setswitchinterval(0.001)


def _allow_many_connections() -> None:
    """Each POST that waits holds one, and a process may usually have only 1,024 files unless it asks for more."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _log_to_stderr() -> None:
    # Only the project's own loggers: an HTTP library's would print the webhook's URL.
    handler = logging.StreamHandler()
    handler.setFormatter(LOG_FORMAT)
    for logger in (_log, logging.getLogger("cacheblame_collector")):
        logger.handlers = [handler]
        logger.setLevel(logging.INFO)
