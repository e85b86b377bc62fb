"""Sends recorded alerts. A delivery is marked done only after its receiver has accepted it."""

import logging
from collections.abc import Sequence
from urllib.parse import urlsplit

import httpx2
import msgspec
from sqlalchemy import Row, bindparam, exists, select, update

from cacheblame.parsing.times import DAY_US
from cacheblame.transport.addresses import is_loopback
from cacheblame_collector.alerts.log import Delivery, LoggedAlert, record_alert
from cacheblame_collector.alerts.messages import Alert, Target, body_for
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import alerts, deliveries, projects

_log = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 5
_CLAIM_SECONDS = 20  # outlasts an attempt; after that, one that a crash cut short is made again
_LONGEST_WAIT_SECONDS = 900

_KEY = ("project", "incident_id", "sequence")
_earlier = deliveries.alias()
_IN_TURN = ~exists().where(  # so that "recovered" never overtakes "opened"
    *(_earlier.c[name] == deliveries.c[name] for name in ("project", "incident_id", "target", "state")),
    _earlier.c.sequence < deliveries.c.sequence,
)
_NEXT = (
    select(deliveries, alerts.c.body, alerts.c.raised_us)
    .where(*(alerts.c[name] == deliveries.c[name] for name in _KEY), deliveries.c.state == "pending", _IN_TURN)
    .order_by(deliveries.c.due_us)
    .limit(1)
)
_DUE = (
    select(*deliveries.c["project", "target"])
    .where(deliveries.c.project.in_(select(projects.c.project)))  # which lets the index be used
    .where(deliveries.c.state == "pending", deliveries.c.due_us <= bindparam("now_us"))
    .distinct()
)


def due_deliveries(store: Store, now_us: int) -> Sequence[Row[str, Target]]:
    """The projects and kinds of target that have an attempt due."""
    with store.read() as connection:
        return connection.execute(_DUE, {"now_us": now_us}).all()


def deliver_next(store: Store, alerting: Alerting, target: Target, url: str, now_us: int) -> bool:
    """Makes one attempt, if one is due for a project whose alerts go to this URL."""
    waiting = {name for name, _ in due_deliveries(store, now_us) if alerting.targets_of(name).get(target) == url}
    its = (deliveries.c.project.in_(waiting), deliveries.c.target == target, deliveries.c.due_us <= now_us)
    with store.read() as connection:
        due = connection.execute(_NEXT.where(*its)).first() if waiting else None
    if due is None:
        return False
    this = update(deliveries).where(*(deliveries.c[name] == getattr(due, name) for name in (*_KEY, "target")))
    claim = this.where(deliveries.c.attempts == due.attempts, deliveries.c.due_us == due.due_us)
    with store.write() as connection:
        claim = claim.values(attempts=due.attempts + 1, due_us=now_us + _CLAIM_SECONDS * 10**6)
        if not connection.execute(claim).rowcount:
            return True
    error = _send(target, url, msgspec.json.decode(due.body, type=Alert))
    state = "delivered" if error is None else "failed" if now_us > due.raised_us + DAY_US else "pending"
    wait_seconds = min(2 ** (due.attempts + 1), _LONGEST_WAIT_SECONDS)
    with store.write() as connection:
        outcome = this.values(state=state, error=error, due_us=now_us + wait_seconds * 10**6)
        connection.execute(outcome.where(deliveries.c.state == "pending"))
    if error:
        _log.warning("Attempt %d to send an alert to the %s target failed: %s", due.attempts + 1, target, error)
    return True


def send_now(store: Store, alerting: Alerting, alert: Alert, now_us: int) -> LoggedAlert:
    """One attempt for each of the project's targets, at once."""
    errors = {target: _send(target, url, alert) for target, url in alerting.targets_of(alert.project).items()}
    outbox = [Delivery(target, "failed" if error else "delivered", 1, error) for target, error in errors.items()]
    with store.write() as connection:
        record_alert(connection, alert, outbox, now_us, now_us)
    return LoggedAlert(**msgspec.structs.asdict(alert), deliveries=outbox)


def _send(target: Target, url: str, alert: Alert) -> str | None:
    """What went wrong, in words that hold neither the URL nor the receiver's answer, which may repeat it."""
    headers = {"Content-Type": "application/json", "User-Agent": "cacheblame", "Idempotency-Key": alert.id}
    use_proxy = not is_loopback(urlsplit(url).hostname or "")
    try:
        with httpx2.stream(
            "POST", url, content=body_for(target, alert), headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=use_proxy
        ) as response:
            return None if response.is_success else f"answered {response.status_code}"
    except httpx2.TimeoutException:
        return f"no answer within {_TIMEOUT_SECONDS} seconds"
    except httpx2.ConnectError as error:
        return f"cannot connect: {error}"
    except httpx2.HTTPError as error:
        return f"no usable answer ({type(error).__name__})"
