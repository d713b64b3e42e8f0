"""Choosing one type for each column over all the CSV files of an input."""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import NamedTuple

import msgspec

from ringmr.data.formats.delimited.dialect import FileStart
from ringmr.data.formats.delimited.evidence import Evidence
from ringmr.data.formats.delimited.formulas import unguarded
from ringmr.data.formats.delimited.scanning import Scan, not_data_in
from ringmr.data.formats.delimited.spans import GUARDED_TEXT, TEXT, VERBATIM, Column, Notes
from ringmr.data.formats.delimited.spellings import ON_DEMAND, SPELLINGS
from ringmr.data.formats.options import EVERY_COLUMN, TYPES, ReadOptions, named_types
from ringmr.data.formats.selection import Selection
from ringmr.errors import BadInput
from ringmr.model.folders import is_own_part
from ringmr.model.schema import Schema

_MARKS = frozenset(".,")
_ORDERS = frozenset(["dmy", "mdy", "ymd"])
_NARROWEST_FIRST = list(dict.fromkeys(spelling.type for spelling in SPELLINGS.values()))
_TYPE_NAMES = {kind: name for name, kind in TYPES.items()}


class _Group(NamedTuple):
    """Files that begin alike and have shown the same. The first stands for all, however many they are."""

    path: str
    head: FileStart
    evidence: list[Evidence]
    columns: list[Column]


class TypeInference:
    def __init__(self, options: ReadOptions, present: Schema, selection: Selection) -> None:
        """`present` has the columns of the dataset that is appended to, which keep their types."""
        self._options = options
        self._present = present
        self._selection = selection
        self._groups: list[_Group] = []
        self._indices: dict[bytes, int] = {}
        self.layout_of: dict[str, int] = {}  # By a file's path, its index in `layouts`.

    def add(self, path: str, scan: Scan) -> None:
        key = msgspec.msgpack.encode((scan.head, is_own_part(path), [each.summary for each in scan.evidence]))
        self.layout_of[path] = self._indices.setdefault(key, len(self._groups))
        if self.layout_of[path] == len(self._groups):
            self._groups.append(_Group(path, scan.head, list(map(copy, scan.evidence)), []))

    def conclude(self) -> Schema:
        self._settle_sides()
        spelt = {name.casefold(): name for name in self._present}
        places: dict[str, list[tuple[_Group, int]]] = defaultdict(list)
        for group in self._groups:
            names = _names(group)
            for index, name in names.items():
                # A name in other letter case is the same column, unless one file has both.
                usual = spelt.setdefault(name.casefold(), name)
                places[name if usual in names.values() else usual].append((group, index))
        chosen = named_types(self._options)
        if unknown := chosen.keys() - {EVERY_COLUMN, *places, *self._selection.folder_types}:
            raise BadInput(f"`types` names {min(unknown)!r}, but the columns are {', '.join(places):.500}")
        schema: Schema = {}
        for name in self._selection.choose(places):
            found = places[name]
            given = chosen.get(name, chosen.get(EVERY_COLUMN))
            schema[name] = kind = self._type(name, found, given)
            for group, index in found:
                group.columns.append(self._column(group, index, name, kind, given is not None))
        for group in self._groups:
            group.columns.sort(key=lambda column: column.index)
        return self._selection.schema(schema)

    def _settle_sides(self) -> None:
        """Rule out decimal marks and orders of dates: by the options, the file itself, or files like it."""
        alike: dict[str, list[Evidence]] = defaultdict(list)
        for group in self._groups:
            alike[group.head.dialect.delimiter] += group.evidence
            may_have_commas = group.head.dialect.delimiter == ";" or self._options.get("decimal")
            if not (
                may_have_commas or "," in _shown(each for each in group.evidence if "int," not in each.fits)
            ):
                _rule_out(group.evidence, {","}, unless="int.")  # 1.234 is a fraction, 10.200.100.101 text.
        shown_alike = {delimiter: _shown(columns) for delimiter, columns in alike.items()}
        for group in self._groups:
            delimiter, own = group.head.dialect.delimiter, _shown(group.evidence)
            for family, given in (
                (_MARKS, self._options.get("decimal")),
                (_ORDERS, self._options.get("dates")),
            ):
                shown = own & family or shown_alike[delimiter] & family
                if delimiter == "," and own >= family == _MARKS:
                    given = given or "."  # Beside 2.5, "1,5" is a list.
                if given:
                    _rule_out(group.evidence, family - {given})
                elif len(shown) == 1:
                    _rule_out([each for each in group.evidence if shown < each.sides], family - shown)

    def _type(self, name: str, found: list[tuple[_Group, int]], given: str | None) -> str:
        held = [(group, group.evidence[index].types) for group, index in found]
        present = self._present.get(name)
        if isinstance(present, str) and present in _TYPE_NAMES:
            for group, kinds in held:
                if present != (given or present) or not (given or present in (*kinds, "string")):
                    raise BadInput(
                        f"the dataset's column {name!r} is {_TYPE_NAMES[present]}, and in {group.path} it is "
                        "not; put all the files again with --overwrite, which gives it a type that holds both"
                    )
            return present
        kind = given or next(
            (each for each in _NARROWEST_FIRST if all(each in kinds for _, kinds in held)), ""
        )
        return kind if kind not in ("", "missing") else TYPES["text"]

    def _column(self, group: _Group, index: int, name: str, kind: str, is_given: bool) -> Column:
        evidence = group.evidence[index]
        if kind == TYPES["text"]:
            is_guarded = evidence.has_guards and not (evidence.has_formulas or is_own_part(group.path))
            return Column(index, name, VERBATIM if is_given else GUARDED_TEXT if is_guarded else TEXT)
        of_kind = [each for each, spelling in SPELLINGS.items() if spelling.type == kind]
        if not (fits := [each for each in of_kind if each in evidence.fits]):
            given = {self._options.get("decimal"), self._options.get("dates")}
            loose = [each for each in of_kind if SPELLINGS[each].convert]
            best = [each for each in loose if SPELLINGS[each].side in given or each in ON_DEMAND]
            return Column(index, name, (best or loose)[0], is_sure=False)
        if len(sides := evidence.sides) > 1 and evidence.example:
            line, field = evidence.example
            option = "--decimal" if sides <= _MARKS else "--dates"
            choices = " or ".join(f"{option} {side}" for side in sorted(sides))
            raise BadInput(
                f"{group.path}, line {line}: {field!r} in the column {name!r} is ambiguous; give "
                f"{choices} or, for text, --types {name}=text"
            )
        return Column(index, name, fits[0])

    def layouts(self) -> list[Notes]:
        """How to read the files of each group, once all is concluded."""
        not_data = partial(not_data_in, options=self._options)
        return [
            Notes(head.dialect, len(head.names), not_data(head), columns, head.size, head.lines, True, [])
            for _, head, _, columns in self._groups
        ]


def _shown(columns: Iterable[Evidence]) -> set[str]:
    return {side for column in columns if len(sides := column.sides) == 1 for side in sides}


def _rule_out(columns: Iterable[Evidence], sides: Iterable[str], unless: str = "") -> None:
    for column in columns:
        if column.sides and unless not in column.fits:
            column.keep(name for name in column.fits if SPELLINGS[name].side not in sides)


def _names(group: _Group) -> dict[int, str]:
    """Distinct names by index. A column with neither a name nor values comes of a stray delimiter."""
    names: dict[int, str] = {}
    written, taken = set(group.head.names), set()
    for index, given in enumerate(group.head.names):
        if given or not group.head.header or "empty" not in group.evidence[index].fits:
            name = base = (given if is_own_part(group.path) else unguarded(given)) or f"column{index + 1}"
            number = 1
            while name in taken or (name != given and name in written):
                name = f"{base}_{(number := number + 1)}"
            names[index] = name
            taken.add(name)
    return names
