"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from cacheblame_cli.period import query_time

if TYPE_CHECKING:
    from cacheblame_detector.pricing.prices import Prices

Command = Callable[..., Any]
Query = Callable[..., Any]  # takes the parts of a path below /api/v1, and query parameters

CONTENT_CHOICE = click.Choice(["none", "prompts", "all"], case_sensitive=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
markdown_option = click.option(
    "--markdown", "as_markdown", is_flag=True, help="Print complete briefs, for a colleague or a coding agent."
)


def collector_options(command: Command) -> Command:
    """Passes the command `url` and `key`, and turns the collector's failures into an error message."""

    @click.option(
        "--url", envvar="CACHEBLAME_URL", show_envvar=True, default="http://127.0.0.1:8471", help="The collector."
    )
    @click.option("--key", envvar="CACHEBLAME_KEY", show_envvar=True, help="Its access key, if it needs one.")
    @wraps(command)
    def with_errors_reported(**options: Any) -> Any:
        from cacheblame.transport.http import CollectorError

        try:
            return command(**options)
        except CollectorError as error:
            raise click.ClickException(str(error)) from None

    return with_errors_reported


def query_options(command: Command) -> Command:
    """Passes the command `query`, which queries the chosen collector about the chosen project."""

    @collector_options
    @click.option("--project", envvar="CACHEBLAME_PROJECT", help="Only this project; otherwise all that the key sees.")
    @wraps(command)
    def with_query(*, url: str, key: str | None, project: str | None, **options: Any) -> Any:
        from cacheblame.transport.http import Collector

        def query(*parts: str, **parameters: Any) -> Any:
            path = "/".join(quote(part, safe="", errors="replace") for part in parts)
            return Collector(url, key).get(f"/api/v1/{path}", project=project, **parameters)

        return command(query=query, **options)

    return with_query


def hook_options(command: Command) -> Command:
    """Passes the command `options`, made from the settings that `watch` takes."""

    @collector_options
    @click.option("--project", help="The project of every call.  [default: CACHEBLAME_PROJECT]")
    @click.option("--environment", help="A tag for every call.  [default: CACHEBLAME_ENVIRONMENT]")
    @click.option("--release", help="A tag for every call.  [default: CACHEBLAME_RELEASE]")
    @click.option("--source", help="A tag for every call.")
    @click.option(
        "--content",
        type=CONTENT_CHOICE,
        help="Which text goes to the collector.  [default: CACHEBLAME_CONTENT, else prompts]",
    )
    @wraps(command)
    def with_options(**given: Any) -> Any:
        from cacheblame.options import read_options

        names = ("url", "key", "project", "environment", "release", "source", "content")
        try:
            options = read_options(**{name: given.pop(name) for name in names})
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        return command(options=options, **given)

    return with_options


def filter_options(command: Command) -> Command:
    """Options that are query parameters of the same name."""
    command = click.option(
        "--tag", multiple=True, metavar="NAME:VALUE", help="Only requests with this tag; repeatable."
    )(command)
    for name in ("source", "model", "environment"):
        command = click.option(f"--{name}", help=f"Only requests with this {name}.")(command)
    until = click.option("--until", type=query_time, metavar="TIME", help="Only requests before this time.")
    since = click.option(
        "--since", type=query_time, metavar="TIME", help="Only from then on: 2027-01-02T10:00Z, 12h or 7d."
    )
    return since(until(command))


def detector_options(command: Command) -> Command:
    """Passes the command a `detector`."""

    @click.option(
        "--min-tokens",
        envvar="CACHEBLAME_MIN_TOKENS",
        type=click.IntRange(min=0),
        default=2_000,
        help="A miss must lose more tokens than this...",
    )
    @click.option(
        "--min-share",
        envvar="CACHEBLAME_MIN_SHARE",
        type=click.FloatRange(0, 1),
        default=0.05,
        help="...and more than this share of the expected read.",
    )
    @click.option(
        "--prices",
        envvar="CACHEBLAME_PRICES",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A TOML file of private prices.",
    )
    @wraps(command)
    def with_detector(*, min_tokens: int, min_share: float, prices: Path | None, **options: Any) -> Any:
        from cacheblame_detector.detector import Detector
        from cacheblame_detector.results import Thresholds

        return command(detector=Detector(Thresholds(min_tokens, min_share), _read_prices(prices)), **options)

    return with_detector


def _read_prices(path: Path | None) -> "Prices":
    from cacheblame_detector.pricing.prices import Prices, read_prices

    if path is None:
        return Prices()
    try:
        return read_prices(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{path}: {error}", param_hint="--prices") from None
