"""The list of incidents as CSV."""

import codecs

from msgspec.structs import asdict

from cacheblame_collector.queries.export import COLUMNS, csv_chunks
from cacheblame_collector.queries.paging import every
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages.incidents import Selection


def incidents_csv(context: PageContext) -> bytes:
    """Every incident that the page's filters match, in its order. The byte-order mark makes Excel read UTF-8."""
    selection = Selection.of(context)
    rows = every(lambda cursor: selection.page(limit=1000, cursor=cursor))
    return codecs.BOM_UTF8 + b"".join(csv_chunks(COLUMNS["incidents"], map(asdict, rows)))
