"""Rows as objects. Load one inside the transaction that saves it, never before."""

from functools import cache
from typing import ClassVar, Self

import msgspec

from recado.errors import RecadoError
from recado.protocol.wire import Secret
from recado.util.sqlite import Database


class Record(Secret):
    """The fields are the table's columns, and the first of them is its key, `id`."""

    table: ClassVar[str]

    @classmethod
    def where(cls, db: Database, condition: str, *values: object) -> list[Self]:
        return [cls(*row) for row in db.run(f"{_select(cls)} WHERE {condition}", *values)]

    @classmethod
    def find(cls, db: Database, condition: str, *values: object) -> Self | None:
        return next(iter(cls.where(db, condition, *values)), None)

    @classmethod
    def get(cls, db: Database, id: object) -> Self:
        return cls.where(db, "id = ?", id)[0]

    def save(self, db: Database) -> None:
        db.run(_upsert(type(self)), *msgspec.structs.astuple(self))


@cache
def _select(record: type[Record]) -> str:
    return f"SELECT {', '.join(record.__struct_fields__)} FROM {record.table}"


@cache
def _upsert(record: type[Record]) -> str:
    columns = record.__struct_fields__
    return f"""INSERT INTO {record.table} ({", ".join(columns)})
               VALUES ({", ".join("?" * len(columns))})
               ON CONFLICT (id) DO UPDATE SET
               {", ".join(f"{column} = excluded.{column}" for column in columns[1:])}"""


def dump_problem(error: RecadoError | None) -> str | None:
    """An error as a column, so that other processes can report what the courier ran into."""
    return msgspec.json.encode(error.args).decode() if error else None


def load_problem(column: str | None) -> RecadoError | None:
    return RecadoError(*msgspec.json.decode(column)) if column else None
