"""`cacheblame serve`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from cacheblame_cli.options import CONTENT_CHOICE, Command, detector_options
from cacheblame_cli.storage import database_option, open_store

if TYPE_CHECKING:
    from cacheblame_collector.alerts.messages import Target
    from cacheblame_collector.alerts.settings import ProjectAlerting
    from cacheblame_detector.detector import Detector


def _setting(name: str, **options: Any) -> Callable[[Command], Command]:
    return click.option(f"--{name}", envvar=f"CACHEBLAME_{name.upper().replace('-', '_')}", show_envvar=True, **options)


def _origin(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    """Normalises the public URL to the form that a browser sends in an Origin header."""
    from cacheblame.transport.addresses import base_url

    if not url:
        return None
    try:
        parts = urlsplit(base_url(url).lower())
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if parts.path:
        raise click.BadParameter("the service needs a host name or port of its own, not a path")
    return parts.geturl().removesuffix(":443" if parts.scheme == "https" else ":80")


def _secret_url(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    if not url:
        return None
    from cacheblame_collector.alerts.settings import target_url

    try:
        return target_url(url)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _alert_projects(_: click.Context, __: click.Parameter, path: Path | None) -> "dict[str, ProjectAlerting]":
    from cacheblame_collector.alerts.settings import read_projects

    try:
        return read_projects(path.read_text(encoding="utf-8-sig")) if path else {}
    except ValueError as error:
        raise click.BadParameter(f"{path}: {error}") from None


def _amount(minimum: float, maximum: float) -> Callable[[str], float]:
    def convert(text: str) -> float:
        if not minimum <= float(text) <= maximum:  # unlike click's range, this refuses nan
            raise ValueError(f"{text} is not between {minimum:g} and {maximum:g}")
        return float(text)

    return convert


@click.command("serve")
@_setting("host", default="127.0.0.1", help="The address to listen on. Outside loopback, a key must exist.")
@_setting("port", type=click.IntRange(0, 65535), default=8471, help="0 picks a free one.")
@database_option
@_setting("content", type=CONTENT_CHOICE, default="prompts", help="The most text to store.")
@_setting("public-url", callback=_origin, metavar="URL", help="Where users reach it. Setting it requires keys.")
@_setting("retention-days", type=_amount(0.001, 36_500), metavar="N", help="Delete requests older than this.")
@_setting("alert-webhook", callback=_secret_url, metavar="URL", help="Receives alerts as JSON.")
@_setting("alert-slack", callback=_secret_url, metavar="URL", help="A Slack incoming webhook.")
@_setting("alert-settle-seconds", type=_amount(0, 3_600), default=10, metavar="N", help="The wait before an alert.")
@_setting("alert-quiet-minutes", type=_amount(0, 10_080), default=30, metavar="N", help="The wait before a recovery.")
@_setting("alert-min-usd", type=_amount(0, 1e9), default=0, metavar="N", help="The loss in a day that merits an alert.")
@_setting("alert-digest", type=bool, default=True, metavar="on|off", help="Send a digest every Monday.")
@_setting(
    "alert-projects",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_alert_projects,
    help="A TOML file of alert targets and thresholds for single projects.",
)
@detector_options
def command(
    host: str,
    port: int,
    database: str | None,
    content: str,
    public_url: str | None,
    retention_days: float | None,
    alert_webhook: str | None,
    alert_slack: str | None,
    alert_settle_seconds: float,
    alert_quiet_minutes: float,
    alert_min_usd: float,
    alert_digest: bool,
    alert_projects: "dict[str, ProjectAlerting]",
    detector: "Detector",
) -> None:
    """Run the collector: API and dashboard on one port."""
    from cacheblame_cli.service import serve
    from cacheblame_collector.alerts.settings import Alerting

    urls: dict[Target, str | None] = {"webhook": alert_webhook, "slack": alert_slack}
    alerting = Alerting(
        {target: url for target, url in urls.items() if url},
        alert_settle_seconds,
        alert_quiet_minutes,
        min_usd=alert_min_usd,
        digest=alert_digest,
        projects=alert_projects,
    )
    with open_store(database, content=content, detector=detector) as store:
        serve(store, host, port, public_url=public_url, alerting=alerting, retention_days=retention_days)
