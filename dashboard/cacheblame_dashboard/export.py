"""The list of incidents as CSV."""

import csv

import msgspec

from cacheblame_collector.queries.results import StoredIncident
from cacheblame_dashboard.context import PageContext
from cacheblame_dashboard.pages.incidents import Selection

# A spreadsheet runs a cell that starts with one of these, also after blanks.
_FORMULA = r"^(?=[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"


def incidents_csv(context: PageContext) -> bytes:
    """Every incident that the page's filters match, in its order. An unknown price is an empty cell."""
    import pandas as pd

    selection = Selection.of(context)
    page = selection.page(limit=1000)
    rows = list(page.items)
    while page.next:
        page = selection.page(limit=1000, cursor=page.next)
        rows += page.items
    frame = pd.DataFrame(
        msgspec.to_builtins(rows),
        columns=[name for name in StoredIncident.__struct_fields__ if name != "episodes"],
        dtype=object,
    )
    # The byte-order mark makes Excel read UTF-8.
    return (
        frame.replace(_FORMULA, "'", regex=True).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC).encode("utf-8-sig")
    )
