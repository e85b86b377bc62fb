"""Sends recorded alerts. A delivery is marked done only after its receiver has accepted it."""

import logging
from urllib.parse import urlsplit

import httpx2
import msgspec
from sqlalchemy import exists, select, update

from cacheblame.parsing.times import rfc3339
from cacheblame.transport.addresses import is_loopback
from cacheblame_collector.alerts.log import Delivery, LoggedAlert, record_alert
from cacheblame_collector.alerts.messages import Alert, Target, body_for
from cacheblame_collector.alerts.settings import Alerting
from cacheblame_collector.db.store import Store
from cacheblame_collector.db.tables import DAY_US, alerts, deliveries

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


def deliver_next(store: Store, target: Target, url: str, now_us: int) -> bool:
    """Makes one attempt, if one is due."""
    with store.read() as connection:
        due = connection.execute(_NEXT.where(deliveries.c.target == target, deliveries.c.due_us <= now_us)).first()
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


def send_test(store: Store, alerting: Alerting, project: str, now_us: int) -> LoggedAlert:
    """One attempt for each target, at once."""
    alert = Alert(
        id=f"test-{now_us:x}",
        event="test",
        time=rfc3339(now_us),
        project=project,
        environment="",
        incident_id="",
        title="Alerts from cacheblame arrive here",
        cause="test",
        owner="app",
        findings=0,
        lost_usd=0.0,
        usd_per_hour=0.0,
        link=f"{alerting.service_url}/",
    )
    errors = {target: _send(target, url, alert) for target, url in alerting.targets.items()}
    outbox = [Delivery(target, "failed" if error else "delivered", 1, error) for target, error in errors.items()]
    record_alert(store, alert, outbox, sequence=now_us, raised_us=now_us)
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
