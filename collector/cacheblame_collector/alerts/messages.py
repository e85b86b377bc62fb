"""What an alert says, to a webhook and to Slack. It holds names and numbers, never prompt text."""

from typing import Any, Literal
from urllib.parse import quote, urlencode

import msgspec

from cacheblame.parsing.times import rfc3339
from cacheblame_detector.formatting import loss

Event = Literal["opened", "regressed", "recovered", "summary", "digest", "test"]
Target = Literal["webhook", "slack"]

_SECTION_LENGTH = 3_000  # Slack refuses a longer one


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """The body of a webhook."""

    id: str  # the same on every attempt, so that a receiver can ignore a repeat
    event: Event
    time: str
    project: str
    environment: str = ""
    incident_id: str = ""  # empty unless it is about one incident
    title: str
    cause: str
    owner: str = "app"
    findings: int = 0  # since it opened or regressed, like `lost_usd`
    lost_usd: float | None = 0.0
    usd_per_hour: float | None = 0.0
    unpriced_findings: int = 0  # which the dollars leave out
    link: str
    release: str | None = None  # this and `source` are those that began the episode
    source: str | None = None
    details: tuple[str, ...] = ()  # sentences


def project_alert(event: Event, project: str, title: str, link: str, now_us: int, **facts: Any) -> Alert:
    """An alert that is not about one incident."""
    id = f"{event}-{now_us:x}"
    return Alert(
        id=id, event=event, time=rfc3339(now_us), project=project, title=title, cause=event, link=link, **facts
    )


def page_link(service_url: str, path: str, project: str, **parameters: str) -> str:
    return f"{service_url}{quote(path)}?{urlencode({'project': project, **parameters})}"


def body_for(target: Target, alert: Alert) -> bytes:
    return msgspec.json.encode(_slack_message(alert) if target == "slack" else alert)


def _slack_message(alert: Alert) -> dict[str, object]:
    headline = f"{alert.event.capitalize()}: {alert.title}"
    place = " / ".join(filter(None, (alert.project, alert.environment, alert.source)))
    usd, span = (alert.lost_usd, "lost in all") if alert.event == "recovered" else (alert.usd_per_hour, "an hour")
    money = "cost unknown" if usd is None else f"{loss(usd, alert.unpriced_findings)} {span}"
    facts = f"{place} · {alert.cause} · {money} · findings: {alert.findings:,}" if alert.incident_id else place
    texts = filter(None, (headline, facts, "\n".join(alert.details)))
    # Names stand in plain_text, where Slack reads no formatting, mention or link.
    sections = [
        *({"type": "plain_text", "text": text[:_SECTION_LENGTH], "emoji": False} for text in texts),
        {"type": "mrkdwn", "text": f"<{_escaped(alert.link)}|Open in cacheblame>", "verbatim": True},
    ]
    return {
        "text": _escaped(f"{headline} ({facts})"),  # for notifications
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [{"type": "section", "text": section} for section in sections],
    }


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
