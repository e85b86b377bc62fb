"""Formats counts, times and names for the pages. Dollars and percentages are in the detector's `formatting`."""

from datetime import datetime

from cacheblame_detector.formatting import UNKNOWN, short_release


def exact(number: float | None) -> str:
    return UNKNOWN if number is None else f"{round(number):,}"


def compact(number: float | None) -> str:
    """Three significant digits from 10,000 on: 9,999, 10k, 48.2k, 1.25M."""
    if number is None or number < 10_000:
        return exact(number)
    rounded = float(f"{number:.3g}")
    unit, suffix = next(pair for pair in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")) if rounded >= pair[0])
    return f"{rounded / unit:g}{suffix}"


def duration(seconds: float) -> str:
    for least, unit, name in ((172_800, 86_400, "d"), (5_400, 3_600, "h"), (90, 60, "min")):
        if seconds >= least:
            return f"{seconds / unit:.0f} {name}"
    return f"{seconds:.0f} s"


def day(time: datetime, now: datetime) -> str:
    return f"{time:%b} {time.day}" + ("" if 0 <= (now - time).days < 180 else f", {time.year}")


def minute(time: datetime, now: datetime) -> str:
    return f"{day(time, now)}, {time:%H:%M}"


def ago(time: datetime, now: datetime) -> str:
    seconds = now.timestamp() - time.timestamp()
    if not -60 < seconds < 14 * 86_400:
        return day(time, now)
    return "just now" if seconds < 90 else f"{duration(seconds)} ago"


def shortened(name: str, length: int) -> str:
    return name if len(name) <= length else name[: length - 1] + "…"


def tag_value(tag: str, value: str) -> str:
    return short_release(value) if tag == "release" else value
