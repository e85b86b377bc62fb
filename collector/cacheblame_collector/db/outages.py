"""Failures of the database that pass: it is down, busy or out of disk. Any other is a fault of this program."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Engine, event, exc
from sqlalchemy.engine import ExceptionContext

# PostgreSQL's InternalError covers a standby that is not yet promoted, and a transaction that timed out.
OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)

# By SQLSTATE: a limit on a statement, an internal error, and a statement in a transaction that has failed.
_POSTGRESQL_FAULTS = ("54", "XX000", "25P02")

log = logging.getLogger(__name__)


def tell_faults_from_outages(engine: Engine) -> Engine:
    """The drivers raise one of OUTAGES for some statements that can never work. These become `ProgrammingError`."""

    @event.listens_for(engine, "handle_error")
    def reclassify(context: ExceptionContext) -> Exception | None:
        error = context.original_exception
        state = getattr(error, "sqlstate", None) or ""
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR or state.startswith(_POSTGRESQL_FAULTS):
            return exc.ProgrammingError(context.statement, None, error)
        return None

    return engine


def outage_reason(error: Exception) -> str:
    """The driver's words, without the statement and its parameters, which can hold prompt text."""
    return " ".join(str(getattr(error, "orig", None) or error).split())


@contextmanager
def faults_logged(message: str, *arguments: object) -> Iterator[None]:
    """Skips the rest of the block on a fault, so that one request cannot stop the work on all others.

    An error of the database is raised, since it has ended the transaction.
    """
    try:
        yield
    except exc.SQLAlchemyError:
        raise
    except Exception:
        log.exception(message, *arguments)
