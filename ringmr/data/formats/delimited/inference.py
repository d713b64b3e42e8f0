"""Choosing one type for each column over all the CSV files of an upload, and then cutting them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec

from ringmr.data.encoding.blocks import Packed, Packer
from ringmr.data.formats.delimited.formulas import unguarded
from ringmr.data.formats.delimited.scanning import THREADS, Evidence, Scan
from ringmr.data.formats.delimited.spans import GUARDED_TEXT, TEXT, VERBATIM, Column, Notes
from ringmr.data.formats.delimited.spellings import ON_DEMAND, SPELLINGS
from ringmr.data.formats.opening import Content
from ringmr.data.formats.options import EVERY_COLUMN, TYPES, ReadOptions, named_types
from ringmr.data.formats.partitions import Constant, Partitions
from ringmr.errors import BadInput
from ringmr.model.schema import Schema

_MARKS = frozenset(".,")
_ORDERS = frozenset(["dmy", "mdy", "ymd"])
_NARROWEST_FIRST = list(dict.fromkeys(spelling.type for spelling in SPELLINGS.values()))
_TYPE_NAMES = {kind: name for name, kind in TYPES.items()}


class TypeInference:
    def __init__(self, options: ReadOptions, present: Schema) -> None:
        """`present` has the columns of the dataset that is appended to, which keep their types."""
        self._options = options
        self._present = present
        self._scans: dict[str, Scan] = {}
        self._columns: dict[str, list[Column]] = defaultdict(list)
        self._constants: dict[str, list[Constant]] = {}

    def add(self, content: Content, format: str) -> None:
        with ThreadPoolExecutor(THREADS) as threads:
            self._scans[content.path] = Scan(content, format, self._options, threads)

    def conclude(self) -> Schema:
        self._settle_sides()
        spelt = {name.casefold(): name for name in self._present}
        places: dict[str, list[tuple[Scan, int]]] = defaultdict(list)
        for scan in self._scans.values():
            names = _names(scan)
            for index, name in names.items():
                # A name in other letter case is the same column, unless one file has both.
                usual = spelt.setdefault(name.casefold(), name)
                places[name if usual in names.values() else usual].append((scan, index))
        chosen = named_types(self._options)
        partitions = Partitions(self._scans, self._present, chosen)
        self._constants = {path: partitions.of(path, places) for path in self._scans}
        if unknown := chosen.keys() - {EVERY_COLUMN, *places, *partitions.types}:
            raise BadInput(f"`types` names {min(unknown)!r}, but the columns are {', '.join(places):.500}")
        schema: Schema = {}
        for name, found in places.items():
            given = chosen.get(name, chosen.get(EVERY_COLUMN))
            schema[name] = kind = self._type(name, found, given)
            for scan, index in found:
                self._columns[scan.path].append(self._column(scan, index, name, kind, given is not None))
        return schema | {name: kind for name, kind in partitions.types.items() if name not in places}

    def _settle_sides(self) -> None:
        """Rule out decimal marks and orders of dates: by the options, the file itself, or files like it."""
        alike: dict[str, list[Evidence]] = defaultdict(list)
        for scan in self._scans.values():
            alike[scan.head.dialect.delimiter] += scan.evidence
            may_have_commas = scan.head.dialect.delimiter == ";" or self._options.get("decimal")
            if not (
                may_have_commas or "," in _shown(each for each in scan.evidence if "int," not in each.fits)
            ):
                _rule_out(scan.evidence, {","}, unless="int.")  # 1.234 is a fraction, 10.200.100.101 text.
        shown_alike = {delimiter: _shown(columns) for delimiter, columns in alike.items()}
        for scan in self._scans.values():
            delimiter, own = scan.head.dialect.delimiter, _shown(scan.evidence)
            for family, given in (
                (_MARKS, self._options.get("decimal")),
                (_ORDERS, self._options.get("dates")),
            ):
                shown = own & family or shown_alike[delimiter] & family
                if delimiter == "," and own >= family == _MARKS:
                    given = given or "."  # Beside 2.5, "1,5" is a list.
                if given:
                    _rule_out(scan.evidence, family - {given})
                elif len(shown) == 1:
                    _rule_out([each for each in scan.evidence if shown < each.sides], family - shown)

    def _type(self, name: str, found: list[tuple[Scan, int]], given: str | None) -> str:
        held = [(scan, scan.evidence[index].types) for scan, index in found]
        present = self._present.get(name)
        if isinstance(present, str) and present in _TYPE_NAMES:
            for scan, kinds in held:
                if present != (given or present) or not (given or present in (*kinds, "string")):
                    raise BadInput(
                        f"the dataset's column {name!r} is {_TYPE_NAMES[present]}, and in {scan.path} it is "
                        "not; put all the files again with --overwrite, which gives it a type that holds both"
                    )
            return present
        kind = given or next(
            (each for each in _NARROWEST_FIRST if all(each in kinds for _, kinds in held)), ""
        )
        return kind if kind not in ("", "missing") else TYPES["text"]

    def _column(self, scan: Scan, index: int, name: str, kind: str, is_given: bool) -> Column:
        evidence = scan.evidence[index]
        if kind == TYPES["text"]:
            is_guarded = evidence.has_guards and not evidence.has_formulas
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
                f"{scan.path}, line {line}: {field!r} in the column {name!r} is ambiguous; give "
                f"{choices} or, for text, --types {name}=text"
            )
        return Column(index, name, fits[0])

    def cut(self, content: Content, packer: Packer) -> Iterator[Packed]:
        scan = self._scans[content.path]
        head, columns = scan.head, sorted(self._columns[scan.path], key=lambda column: column.index)
        for at, part in enumerate(scan.parts):
            above = (0, 0) if at else (head.size, head.lines)
            notes = Notes(
                head.dialect,
                len(head.names),
                scan.not_data,
                columns,
                *above,
                part.is_regular,
                self._constants[scan.path],
            )
            data = content.read(part.size)
            yield from packer.add(data, part.records, scan.path, part.line, msgspec.msgpack.encode(notes))
        if content.finish().checksum != scan.checksum:
            raise BadInput(f"{scan.path} changed while it was being read")


def _shown(columns: Iterable[Evidence]) -> set[str]:
    return {side for column in columns if len(sides := column.sides) == 1 for side in sides}


def _rule_out(columns: Iterable[Evidence], sides: Iterable[str], unless: str = "") -> None:
    for column in columns:
        if column.sides and unless not in column.fits:
            column.fits = {name for name in column.fits if SPELLINGS[name].side not in sides}


def _names(scan: Scan) -> dict[int, str]:
    """Distinct names by index. A column with neither a name nor values comes of a stray delimiter."""
    names: dict[int, str] = {}
    written, taken = set(scan.head.names), set()
    for index, given in enumerate(scan.head.names):
        if given or not scan.head.header or "empty" not in scan.evidence[index].fits:
            name = base = unguarded(given) or f"column{index + 1}"
            copy = 1
            while name in taken or (name != given and name in written):
                name = f"{base}_{(copy := copy + 1)}"
            names[index] = name
            taken.add(name)
    return names
