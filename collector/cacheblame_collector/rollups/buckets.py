"""Rollups: sums by bucket of time and by label, with a cap on the values that a label can take in a day."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Table

from cacheblame.model.fingerprints import fingerprint
from cacheblame_collector.db.bulk import Bulk, Row, added, update_with
from cacheblame_collector.db.columns import LABELS
from cacheblame_collector.db.tables import DAY_US, OTHER, label_values

MAX_VALUES = 200  # of one label, in one project and day

Amounts = tuple[float, ...]


class LabelCap:
    """A value is admitted for the whole day or not at all, so a row is subtracted from where it was added."""

    def __init__(self, bulk: Bulk) -> None:
        self._bulk = bulk
        self._days: dict[int, dict[str, set[str]]] = {}
        self._answers: dict[tuple[int, tuple[str, ...]], tuple[str, ...]] = {}
        self._admitted: list[Row] = []

    def apply(self, time_us: int, values: tuple[str, ...]) -> tuple[str, ...]:
        """`values` are those of LABELS, and then perhaps a tool."""
        question = (time_us - time_us % DAY_US, values)
        if (answer := self._answers.get(question)) is None:
            pairs = zip((*LABELS, "tool"), values, strict=False)
            answer = self._answers[question] = tuple(self._admit(question[0], *pair) for pair in pairs)
        return answer

    def save(self) -> None:
        self._bulk.insert(label_values, self._admitted)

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


class Rollup:
    """Changes to one table. After its key come the columns that name a series, then a count, then other sums."""

    def __init__(self, table: Table, count: str, spans_us: Sequence[int]) -> None:
        self._table, self._count, self._spans_us = table, count, spans_us
        self._changes: dict[tuple[int, Row], list[Amounts]] = defaultdict(list)

    def add(self, time_us: int, series: Row, amounts: Amounts) -> None:
        self._changes[time_us - time_us % self._spans_us[0], series].append(amounts)

    def save(self, bulk: Bulk) -> None:
        if not self._changes:
            return
        buckets: dict[tuple[int, int, Row], list[Amounts]] = defaultdict(list)
        for (time_us, series), changes in self._changes.items():
            if any(amounts := total(changes)):
                for span_us in self._spans_us:
                    buckets[span_us, time_us - time_us % span_us, series].append(amounts)
        rows, shrunk = [], []
        for (span_us, bucket_us, series), changes in buckets.items():
            key, amounts = (span_us, bucket_us, fingerprint(series)), total(changes)
            rows.append((*key, *series, *amounts))
            if amounts[0] <= 0:
                shrunk.append(key)
        names = self._table.c.keys()
        bulk.insert(self._table, rows, update_with(self._table, **added(*names[names.index(self._count) :])))
        bulk.delete(self._table, shrunk, f"{self._count} = 0")


def total(changes: list[Amounts]) -> Amounts:
    return changes[0] if len(changes) == 1 else tuple(map(sum, zip(*changes, strict=True)))


def signed(sign: int, amounts: Amounts) -> Amounts:
    return amounts if sign > 0 else tuple(-amount for amount in amounts)
