"""The `--since` and `--until` options of commands."""

import re
import time
from datetime import datetime

import click

from cacheblame.parsing.times import DAY_US, HOUR_US, MINUTE_US, microseconds_of, rfc3339

_AGO = re.compile(r"(\d{1,5})([mhdw])")
_UNITS_US = {"m": MINUTE_US, "h": HOUR_US, "d": DAY_US, "w": 7 * DAY_US}


def local_time(value: str) -> int:
    """A date, a time or a time ago, as microseconds since 1970. It is in the machine's zone unless it names one."""
    if (time_us := _time_ago(value)) is not None:
        return time_us
    try:
        return microseconds_of(datetime.fromisoformat(value.upper()))
    except (ValueError, OverflowError):
        examples = "2027-01-02, 2027-01-02T10:00, 12h or 7d"
        raise click.BadParameter(f"{value!r} is not a date or time, such as {examples}.") from None


def query_time(value: str) -> str:
    """For a collector, which reads dates and times itself, and in UTC."""
    return value if (time_us := _time_ago(value)) is None else rfc3339(time_us)


def _time_ago(value: str) -> int | None:
    ago = _AGO.fullmatch(value)
    return max(time.time_ns() // 1_000 - int(ago[1]) * _UNITS_US[ago[2]], 0) if ago else None
