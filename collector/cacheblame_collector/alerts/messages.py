"""What an alert says, to a webhook and to Slack. It holds names and numbers, never prompt text."""

from typing import Literal

import msgspec

from cacheblame_detector.formatting import dollars

Event = Literal["opened", "regressed", "recovered", "test"]
Target = Literal["webhook", "slack"]


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """The body of a webhook."""

    id: str  # the same on every attempt, so that a receiver can ignore a repeat
    event: Event
    time: str
    project: str
    environment: str
    incident_id: str
    title: str
    cause: str
    owner: str
    findings: int  # since it opened or regressed, like `lost_usd`
    lost_usd: float | None
    usd_per_hour: float | None
    link: str


def body_for(target: Target, alert: Alert) -> bytes:
    return msgspec.json.encode(_slack_message(alert) if target == "slack" else alert)


def _slack_message(alert: Alert) -> dict[str, object]:
    headline = f"{alert.event.capitalize()}: {alert.title}"
    place = " / ".join(filter(None, (alert.project, alert.environment)))
    if alert.event == "recovered":
        money = "cost unknown" if alert.lost_usd is None else f"{dollars(alert.lost_usd)} lost in all"
    else:
        money = "cost unknown" if alert.usd_per_hour is None else f"{dollars(alert.usd_per_hour)} an hour"
    facts = f"{place} · {alert.cause} · {money} · findings: {alert.findings:,}"
    # Names stand in plain_text, where Slack reads no formatting, mention or link.
    sections = [
        *({"type": "plain_text", "text": text, "emoji": False} for text in (headline, facts)),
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
