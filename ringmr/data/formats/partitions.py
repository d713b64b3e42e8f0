"""Folders such as `year=2024/`, in which Spark, Hive and pyarrow keep a column that the files leave out."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from ringmr.data.formats.options import EVERY_COLUMN
from ringmr.errors import BadInput
from ringmr.model.folders import NULL_FOLDER
from ringmr.model.schema import Schema

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Constant(NamedTuple):
    """A column with one value for a whole file."""

    name: str
    type: str
    text: str | None

    def repeated(self, rows: int) -> Any:
        import pyarrow as pa  # JSON Lines have such columns too, and need no table library.

        from ringmr.data.formats.arrow import arrow_type

        if self.text is None:
            return pa.nulls(rows, arrow_type(self.type))
        return pa.repeat(pa.scalar(self.text).cast(arrow_type(self.type)), rows)

    @property
    def is_plain(self) -> bool:
        """Whether it surely fits its type."""
        text = self.text
        return (
            text is None or self.type == "string" or (self.type == "int64" and bool(_INTEGER.fullmatch(text)))
        )


def folder_fields(path: str) -> dict[str, str | None]:
    folders = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value == NULL_FOLDER else unquote(value)
        for name, equals, value in folders
        if name and equals
    }


class Partitions:
    """A column is of integers if every folder spells one, and else of text."""

    def __init__(self, paths: Iterable[str], present: Schema, chosen: Mapping[str, str]) -> None:
        """`present` has the columns of the dataset that is appended to, and `chosen` the user's types."""
        self.types: dict[str, str] = {}
        for path in paths:
            for name, value in folder_fields(path).items():
                if value is not None and not _INTEGER.fullmatch(value):
                    self.types[name] = "string"
                self.types.setdefault(name, "int64")
        for name in self.types:
            kind = chosen.get(name, chosen.get(EVERY_COLUMN)) or present.get(name)
            if isinstance(kind, str) and kind != "null":
                self.types[name] = kind

    def of(self, path: str, own: Schema) -> list[Constant]:
        """A column that the file has itself keeps its type, but gets the folder's value.

        Otherwise no query could skip a folder without reading it.
        """
        found = [
            Constant(name, self.types[name] if own.get(name, "null") == "null" else own[name], text)
            for name, text in folder_fields(path).items()
            if name in self.types
        ]
        for constant in found:
            try:
                if not constant.is_plain:
                    constant.repeated(1)
            except (ValueError, NotImplementedError):
                raise BadInput(
                    f"the column {constant.name!r} has the type {constant.type}, "
                    f"which its folder in {path} does not fit"
                ) from None
        return found


def with_constants(table: Any, constants: Iterable[Constant]) -> Any:
    for constant in constants:
        name, values = constant.name, constant.repeated(len(table))
        at = table.schema.get_field_index(name)
        table = table.append_column(name, values) if at < 0 else table.set_column(at, name, values)
    return table
