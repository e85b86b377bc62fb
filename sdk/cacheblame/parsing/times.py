"""Times as people write them, in microseconds since 1970."""

from datetime import UTC, datetime, timedelta, tzinfo

MINUTE_US = 60_000_000
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
LATEST_US = 7_258_118_400_000_000  # the year 2200
_EPOCH = datetime.fromtimestamp(0, UTC)
_LOGGED_LENGTH = len("2027-01-02T10:00:00.000Z")  # as agents write it in each row of a log, so it has a short way
_from_iso = datetime.fromisoformat


def datetime_of(time_us: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + timedelta(microseconds=time_us)).astimezone(zone)


def microseconds_of(moment: datetime) -> int:
    """A moment without a zone is in the machine's."""
    return round(moment.timestamp() * 1_000_000)


def rfc3339(time_us: int) -> str:
    return datetime_of(time_us).isoformat().replace("+00:00", "Z")


def parse_time(value: object) -> int:
    """Reads RFC 3339 (UTC unless it has an offset) or a count since 1970, in any unit from seconds to nanoseconds."""
    try:
        if not isinstance(value, str):
            time_us = _from_count(value)
        elif len(value) == _LOGGED_LENGTH and value[-1] == "Z":
            time_us = round(_from_iso(value).timestamp() * 1_000_000)
        else:
            time_us = _from_text(value.strip())
    except (ValueError, OverflowError):
        raise ValueError("expected an RFC 3339 time, or seconds or milliseconds since 1970") from None
    if not 0 <= time_us <= LATEST_US:
        raise ValueError("expected a time between 1970 and 2200")
    return time_us


def _from_text(text: str) -> int:
    if text[4:5] != "-" and text.replace(".", "", 1).isdigit():
        return _from_count(float(text) if "." in text else int(text))
    moment = _from_iso(text.upper())
    return microseconds_of(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _from_count(count: object) -> int:
    if isinstance(count, bool) or not isinstance(count, int | float):
        raise ValueError
    for scale in (1_000_000, 1_000, 1):
        if count < 1e17 / scale:  # 10^11 is the year 5138 in seconds, and 1973 in milliseconds
            return round(count * scale)
    return int(count) // 1_000
