"""The `--since` and `--until` options of commands that read files."""

import re
import time
from datetime import datetime

import click

_AGO = re.compile(r"(\d{1,5})([mhdw])")
_SECONDS = {"m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def local_time(value: str) -> int:
    """A date, a time or a time ago, as microseconds since 1970. It is in the machine's zone unless it names one."""
    if ago := _AGO.fullmatch(value):
        return round((time.time() - int(ago[1]) * _SECONDS[ago[2]]) * 1e6)
    try:
        return round(datetime.fromisoformat(value.upper()).timestamp() * 1e6)
    except (ValueError, OverflowError):
        examples = "2027-01-02, 2027-01-02T10:00, 12h or 7d"
        raise click.BadParameter(f"{value!r} is not a date or time, such as {examples}.") from None
