"""Migrations that fill in new columns give what the same traffic would have been stored with."""

from contextlib import closing

from sqlalchemy import text

from cacheblame_collector.db import tables
from cacheblame_collector.db.store import Store
from tests.support.released import restore
from tests.support.stored import rows


def test_requests_that_reported_no_cache_use_are_counted(database_url, open_store):
    restore(database_url)
    with closing(Store(database_url)) as released, released.write() as connection:
        connection.execute(text("UPDATE requests SET cache_read_tokens = NULL WHERE id LIKE 'new-%'"))
    store = open_store(database_url)

    unmeasured = [row for row in rows(store, tables.requests) if row.cache_read_tokens is None]
    expected = (len(unmeasured), sum((row.input_tokens or 0) + (row.cache_write_tokens or 0) for row in unmeasured))
    assert min(expected) > 0
    by_span = [[row for row in rows(store, tables.usage_rollups) if row.span_us == span] for span in tables.SPANS_US]
    for totals in (*by_span, rows(store, tables.conversations)):
        assert (
            sum(row.unmeasured_requests for row in totals),
            sum(row.unmeasured_tokens for row in totals),
        ) == expected
