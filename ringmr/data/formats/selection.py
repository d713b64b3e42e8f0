"""Which columns a file's rows get: those that `columns` names, those of its folders, and that of its path."""

from collections.abc import Collection, Iterable
from typing import Any, cast

from ringmr.data.formats.options import ReadOptions
from ringmr.data.formats.partitions import Constant, Partitions, with_constants
from ringmr.errors import BadInput
from ringmr.model.file_inputs import Reading
from ringmr.model.schema import Schema


class Selection:
    def __init__(
        self, options: ReadOptions, partitions: Partitions, needed: Collection[str] | None = None
    ) -> None:
        """`needed` has the only columns that the reader will look at, if that is known."""
        columns, path_column = options.get("columns"), options.get("with_path")
        self.path_column = path_column
        self.order = None if columns is None else list(dict.fromkeys(filter(None, [*columns, path_column])))
        self._named = None if columns is None else set(columns)
        self._needed = needed
        self._partitions = partitions
        self.folder_types = partitions.types
        self._seen = dict.fromkeys(partitions.types)

    def choose(self, names: Iterable[str]) -> list[str]:
        """Of a file's own columns, those to read."""
        self._seen |= dict.fromkeys(names := list(names))
        return [name for name in names if self._is_wanted(name)]

    def _is_wanted(self, name: str) -> bool:
        is_needed = self._needed is None or name in self._needed or name == self.path_column
        return is_needed and self.is_named(name)

    def is_named(self, name: str) -> bool:
        return self._named is None or name in self._named

    @property
    def seen(self) -> list[str]:
        return list(self._seen)

    @property
    def unseen(self) -> list[str]:
        """The named columns that no file has had so far."""
        return [name for name in self.order or () if name not in self._seen and name != self.path_column]

    def check(self) -> None:
        """Once all files have been seen."""
        if unseen := self.unseen:
            raise BadInput(f"`columns` names {unseen[0]!r}, but the columns are {', '.join(self._seen):.500}")

    def constants(self, path: str, own: Schema) -> list[Constant]:
        """What is added to a file that has these of the chosen columns. One that it lacks is null."""
        added = [each for each in self._partitions.of(path, own) if self._is_wanted(each.name)]
        names = {*own, *(each.name for each in added)}
        if self.path_column:
            if self.path_column in names:
                raise BadInput(f"{path}: {clash(self.path_column)}")
            added.append(Constant(self.path_column, "string", path))
        lacking = [name for name in self.order or () if name not in names and name != self.path_column]
        return added + [Constant(name, "null", None) for name in lacking if self._is_wanted(name)]

    def schema(self, own: Schema) -> Schema:
        """Of all the rows, from that of the files' chosen columns."""
        added = self.folder_types | ({self.path_column: "string"} if self.path_column else {})
        schema = own | {name: kind for name, kind in added.items() if name not in own}
        return schema if self.order is None else {name: schema.get(name, "null") for name in self.order}

    def applied(self, table: Any, path: str) -> Any:
        """To an Arrow table of the file's rows."""
        from ringmr.data.formats.arrow import plain_type

        if self._named is not None:
            table = table.select([name for name in table.column_names if name in self._named])
        own = dict.fromkeys(table.column_names, "null")  # Only the types of the folders' columns matter.
        own |= {name: plain_type(table.field(name).type) for name in self.folder_types if name in own}
        return in_order(with_constants(table, self.constants(path, own)), self.order)


def selection_in(reading: Reading) -> Selection:
    partitions = Partitions((), {}, {})
    partitions.types = reading.partitions
    return Selection(cast(ReadOptions, reading.options), partitions, reading.columns)


def clash(path_column: str) -> str:
    return f"there is a column {path_column!r} already; give `with_path` another name"


def in_order(table: Any, order: list[str] | None) -> Any:
    return table if order is None else table.select([name for name in order if name in table.column_names])
