"""Rows as objects. Load one inside the transaction that saves it, never before."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Self

import msgspec

from recado.errors import RecadoError
from recado.protocol.wire import Secret
from recado.util.sqlite import Database


class Record(Secret):
    """A whole row of `table`. Its first field is the key, `id`.

    A subclass offers its queries as class methods, so that no condition is written elsewhere.
    """

    table: ClassVar[str]
    is_cached: ClassVar[bool] = False  # for rows that every message needs
    columns: ClassVar[dict[str, str]] = {}  # for each field whose column has another name

    @classmethod
    def get(cls, db: Database, id: object) -> Self:
        return cls._all(db, "id = ?", id)[0]

    @classmethod
    def find(cls, db: Database, id: object) -> Self | None:
        return cls._first(db, "id = ?", id)

    def save(self, db: Database) -> None:
        db.run(_upsert(type(self)), *msgspec.structs.astuple(self))

    @classmethod
    def _all(cls, db: Database, condition: str, *values: object) -> list[Self]:
        query = db.cached if cls.is_cached else db.run
        return [cls(*row) for row in query(f"{_select(cls)} WHERE {condition}", *values)]

    @classmethod
    def _first(cls, db: Database, condition: str, *values: object) -> Self | None:
        return next(iter(cls._all(db, condition, *values)), None)


class Projection(Record):
    """Some columns of a row that several types share. It saves only those that are `writable`."""

    is_cached = True
    writable: ClassVar[tuple[str, ...]]

    def save(self, db: Database) -> None:
        sql, values_of = _update(type(self))
        db.run(sql, *values_of(self))


def _columns(record: type[Record], fields: tuple[str, ...]) -> list[str]:
    return [record.columns.get(field, field) for field in fields]


@cache
def _select(record: type[Record]) -> str:
    return f"SELECT {', '.join(_columns(record, record.__struct_fields__))} FROM {record.table}"


@cache
def _upsert(record: type[Record]) -> str:
    columns = _columns(record, record.__struct_fields__)
    return f"""INSERT INTO {record.table} ({", ".join(columns)})
               VALUES ({", ".join("?" * len(columns))})
               ON CONFLICT (id) DO UPDATE SET
               {", ".join(f"{column} = excluded.{column}" for column in columns[1:])}"""


@cache
def _update(record: type[Projection]) -> tuple[str, Callable[[Projection], Any]]:
    assignments = ", ".join(f"{column} = ?" for column in _columns(record, record.writable))
    sql = f"UPDATE {record.table} SET {assignments} WHERE id = ?"
    return sql, attrgetter(*record.writable, "id")


def dump_problem(error: RecadoError) -> str:
    """An error as text, so that other processes can report what this one ran into."""
    return msgspec.json.encode([error.code, error.message, error.hint]).decode()


def load_problem(dumped: str | None) -> RecadoError | None:
    return RecadoError(*msgspec.json.decode(dumped)) if dumped else None
