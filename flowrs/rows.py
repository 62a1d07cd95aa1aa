"""One row by its primary key. The ORM spends ten times as long on writing such a statement as the database on it."""

from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

from flowrs import sql

M = TypeVar("M", bound=Model)


def find(model: type[M], pk: Any) -> M | None:
    return next(iter(where(model, f"{_pk(model)} = %s", pk)), None)


def get(model: type[M], pk: Any) -> M:
    found = find(model, pk)
    assert found, f"no {model.__name__} has the key {pk}"
    return found


def where(model: type[M], clause: str, *parameters: Any) -> list[M]:
    select, names, converters = _reader(model)
    database, found = connections[DEFAULT_DB_ALIAS], []
    for row in sql.rows(f"{select} WHERE {clause}", *parameters):
        values = list(row)
        for index, column, convert in converters:
            values[index] = convert(values[index], column, database)
        found.append(model.from_db(DEFAULT_DB_ALIAS, names, values))
    return found


def insert(row: M) -> M:
    """A key that the database chooses is not read back."""
    meta, database = row._meta, connections[DEFAULT_DB_ALIAS]
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    values = (field.get_db_prep_save(getattr(row, field.attname), database) for field in fields)
    columns = ", ".join(f'"{field.column}"' for field in fields)
    sql.run(f"INSERT INTO {meta.db_table} ({columns}) VALUES ({sql.marks(len(fields))})", *values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def update(model: type[Model], pk: Any, **values: Any) -> int:
    database = connections[DEFAULT_DB_ALIAS]
    fields: list[Any] = [model._meta.get_field(name) for name in values]
    changes = ", ".join(f'"{field.column}" = %s' for field in fields)
    prepared = (field.get_db_prep_save(values[field.name], database) for field in fields)
    return sql.run(f"UPDATE {model._meta.db_table} SET {changes} WHERE {_pk(model)} = %s", *prepared, pk)


def save(row: Model, *names: str) -> None:
    update(type(row), row.pk, **{name: getattr(row, name) for name in names})


def _pk(model: type[Model]) -> str:
    return str(model._meta.pk.column)


@cache
def _reader(model: Any) -> tuple[str, list[str], list[Any]]:
    meta, database = model._meta, connections[DEFAULT_DB_ALIAS]
    converters = [
        (index, column, convert)
        for index, column in enumerate(field.cached_col for field in meta.concrete_fields)
        for convert in (*database.ops.get_db_converters(column), *column.get_db_converters(database))
    ]
    columns = ", ".join(f'"{field.column}"' for field in meta.concrete_fields)
    return f"SELECT {columns} FROM {meta.db_table}", [field.attname for field in meta.concrete_fields], converters
