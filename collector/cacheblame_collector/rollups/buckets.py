"""Rollups: sums by bucket of time and by label, with a cap on the values that a label can take in a day."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Generic

from msgspec.structs import astuple
from sqlalchemy import Table

from cacheblame.model.fingerprints import fingerprint
from cacheblame.parsing.times import DAY_US
from cacheblame_collector.db.bulk import Bulk, Values, added, update_with
from cacheblame_collector.db.rows import LABELS
from cacheblame_collector.db.sums import S, total
from cacheblame_collector.db.tables import OTHER, label_values

MAX_VALUES = 200  # of one label, in one project and day


class LabelCap:
    """Replaces a label's value with OTHER once the label has taken MAX_VALUES others on that day.

    A value is admitted for the whole day or not at all, so a row is subtracted from the series that it was added to.
    """

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._days: dict[int, dict[str, set[str]]] = {}
        self._capped: dict[tuple[int, tuple[str, ...]], tuple[str, ...]] = {}
        self._admitted: list[tuple[int, str, str]] = []

    def apply(self, time_us: int, values: tuple[str, ...]) -> tuple[str, ...]:
        """`values` are those of LABELS, and then perhaps a tool."""
        day_us = time_us - time_us % DAY_US
        if (capped := self._capped.get((day_us, values))) is None:
            pairs = zip((*LABELS, "tool"), values, strict=False)
            capped = self._capped[day_us, values] = tuple(self._admit(day_us, name, value) for name, value in pairs)
        return capped

    def save(self) -> None:
        self._bulk.insert_values(label_values, ("day_us", "name", "value"), self._admitted)

    def _admit(self, day_us: int, name: str, value: str) -> str:
        if day_us not in self._days:
            self._days[day_us] = defaultdict(set)
            for label, known in self._bulk.select(label_values, ("name", "value"), ("day_us",), [(day_us,)]):
                self._days[day_us][label].add(known)
        values = self._days[day_us][name]
        if value and value not in values:
            if len(values) >= MAX_VALUES:
                return OTHER
            values.add(value)
            self._admitted.append((day_us, name, value))
        return value


class Rollup(Generic[S]):
    """One transaction's changes to a table of rollups. A series is named by the labels and the columns `by`."""

    def __init__(self, table: Table, sums: type[S], spans_us: Sequence[int], by: Sequence[str] = ()) -> None:
        self._table, self._sums, self._spans_us = table, sums.__struct_fields__, spans_us
        self._columns = ("span_us", "bucket_us", "series", *LABELS, *by, *self._sums)
        self._changes: dict[tuple[int, Values], list[S]] = defaultdict(list)

    def add(self, time_us: int, series: Values, sums: S) -> None:
        self._changes[time_us - time_us % self._spans_us[0], series].append(sums)

    def save(self, bulk: Bulk) -> None:
        if not self._changes:
            return
        buckets: dict[tuple[int, int, Values], list[S]] = defaultdict(list)
        for (time_us, series), changes in self._changes.items():
            if any(astuple(sums := total(changes))):
                for span_us in self._spans_us:
                    buckets[span_us, time_us - time_us % span_us, series].append(sums)
        rows, maybe_empty, count = [], [], self._sums[0]
        for (span_us, bucket_us, series), changes in buckets.items():
            key, sums = (span_us, bucket_us, fingerprint(series)), total(changes)
            rows.append((*key, *series, *astuple(sums)))
            if getattr(sums, count) <= 0:
                maybe_empty.append(key)
        bulk.insert_values(self._table, self._columns, rows, update_with(self._table, **added(*self._sums)))
        bulk.delete(self._table, maybe_empty, f"{count} = 0")
