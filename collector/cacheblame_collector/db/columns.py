"""Column types and groups of columns that the tables share."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Dialect,
    Double,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    true,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    }
)

POSITION = ("time_us", "tiebreak")


def storable(text: str) -> str:
    """PostgreSQL refuses NUL in text, so columns on both databases hold its symbol instead."""
    return text.replace("\0", "\u2400")


class SafeText(TypeDecorator[str]):
    """Text that survives NUL and lone surrogates."""

    impl = Text
    cache_ok = True

    @property
    def python_type(self) -> type[str]:
        return str

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value).encode(errors="replace").decode()


_TEXT = SafeText().with_variant(SafeText(collation="C"), "postgresql")  # sorts the same way on both databases


def text(name: str, *, key: bool = False, nullable: bool = False) -> Column[str]:
    return Column(name, _TEXT, primary_key=key, nullable=nullable)


def number(name: str, *, key: bool = False, nullable: bool = False) -> Column[int]:
    return Column(name, BigInteger, primary_key=key, nullable=nullable, autoincrement=False)


def dollars(name: str, *, nullable: bool = False) -> Column[float]:
    return Column(name, Double, nullable=nullable)


def project() -> Column[str]:
    return text("project", key=True)


def position(*, key: bool = True) -> list[Column[int]]:
    """`Snapshot.position`: with the project, it names and orders a request."""
    return [number("time_us", key=key), number("tiebreak", key=key)]


def partial_index(name: str, *columns: str, where: ColumnElement[bool]) -> Index:
    return Index(name, *columns, sqlite_where=where, postgresql_where=where)


def capped(table: str) -> tuple[Column[bool], Index]:
    """Marks the rows that are rolled up under OTHER. Find them with `.where(table.c.capped == true())`."""
    flag = Column("capped", Boolean, nullable=False)
    return flag, partial_index(f"ix_{table}_capped", "project", "time_us", where=flag == true())
