"""What the fields of a column have shown. It is the same however they are divided among scans."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from ringmr.data.formats.delimited import formulas
from ringmr.data.formats.delimited.precision import floats_hold, has_exponent
from ringmr.data.formats.delimited.records import beginning_with
from ringmr.data.formats.delimited.spellings import ON_DEMAND, SPELLINGS, fitting
from ringmr.data.formats.options import TYPES

_ADDRESS = r"^ *\d{1,3}(?:\.(?:1\d\d|2[0-4]\d|25[0-5])){3} *$"  # IPv4, where it looks like grouped digits.
_BITS = {name: 1 << at for at, name in enumerate(SPELLINGS)}


def _bits(spellings: Iterable[str]) -> int:
    return sum(map(_BITS.__getitem__, spellings))


@cache
def _spellings(bits: int) -> frozenset[str]:
    return frozenset(name for name, bit in _BITS.items() if bits & bit)


class Evidence(Struct, array_like=True, gc=False):
    fitting_bits: int = _bits(SPELLINGS.keys() - ON_DEMAND)  # One for each spelling that fits every field.
    floats_hold: bool = True
    has_guards: bool = False
    has_formulas: bool = False
    may_be_addresses: bool = True
    example: tuple[int, str] | None = None  # A line and a field whose reading depends on the side.

    @property
    def fits(self) -> frozenset[str]:
        return _spellings(self.fitting_bits)

    def keep(self, spellings: Iterable[str]) -> None:
        self.fitting_bits &= _bits(spellings)

    def add(self, column: pa.ChunkedArray, lines: Sequence[int]) -> None:
        if self.fits:  # Or it is text, whatever follows.
            self._test_spellings(column.combine_chunks(), lines)
        for fields in column.chunks:
            if not self.has_formulas and "int" not in self.fits:
                self._find_formulas(fields)

    def _test_spellings(self, fields: pa.Array, lines: Sequence[int]) -> None:
        self.keep(fitting(fields, self.fits))
        if "int" in self.fits:
            self.may_be_addresses &= fields.null_count == len(fields)
            return
        if self.floats_hold:
            spelling = next((name for name in ("float", "float.", "float,") if name in self.fits), None)
            self.floats_hold = not spelling or floats_hold(fields, spelling)
        if self.may_be_addresses and "int," in self.fits:
            self.may_be_addresses = len(_matching(fields, _ADDRESS)) == len(_matching(fields, r"\d"))
        if not self.example and len(self.sides) > 1:
            at = pc.index(pc.match_substring_regex(fields, r"\d[-.,/]"), True).as_py()
            self.example = (lines[at], fields[at].as_py()) if at >= 0 else None

    def _find_formulas(self, fields: pa.Array) -> None:
        """Among numbers too, since `-1e5` is a formula if later rows make the column text."""
        if "float" in self.fits and not has_exponent(fields):
            return
        if np.any(suspects := beginning_with(fields, formulas.FIRST_BYTES)):
            fields = fields.filter(pa.array(suspects))
            self.has_guards |= len(_matching(fields, formulas.SURELY_GUARDED)) > 0
            bare = _matching(fields, formulas.BARE)
            self.has_formulas = len(_matching(bare, formulas.HARMLESS)) < len(bare)

    def merge(self, later: "Evidence", lines_above: int) -> None:
        self.fitting_bits &= later.fitting_bits
        self.floats_hold &= later.floats_hold
        self.has_guards |= later.has_guards
        self.has_formulas |= later.has_formulas
        self.may_be_addresses &= later.may_be_addresses
        if later.example and not self.example:
            self.example = (lines_above + later.example[0], later.example[1])

    @property
    def summary(self) -> tuple[int, ...]:
        """All that decides how the column is read."""
        is_guarded = self.has_guards and not self.has_formulas
        return self.fitting_bits, self.floats_hold, is_guarded, bool(self.example)

    @property
    def are_addresses(self) -> bool:
        return self.may_be_addresses and "int," in self.fits and "integer" not in self.fits

    @property
    def types(self) -> set[str]:
        """Those that hold every field."""
        types = {SPELLINGS[name].type for name in self.fits}
        return types if self.floats_hold else types - {TYPES["float"]}

    @property
    def sides(self) -> set[str]:
        """The decimal marks or the orders of dates that it may have, unless it reads the same with all."""
        if self.fits & {"integer", "missing"}:
            return set()
        return {SPELLINGS[name].side for name in self.fits} - {""}


def _matching(fields: pa.Array, pattern: str) -> pa.Array:
    return fields.filter(pc.match_substring_regex(fields, pattern))
