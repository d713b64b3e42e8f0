"""Whether floats hold the numbers that a column spells."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.delimited.spellings import convert, standard

_DIGITS_HELD = 15  # A float in the usual range holds any number of so many.


def floats_hold(fields: pa.Array, spelling: str) -> bool:
    """For a column that fits a spelling of floats."""
    is_long = pc.greater(pc.binary_length(fields), _DIGITS_HELD)
    if _has_exponent(fields):
        is_long = pc.or_(is_long, pc.match_substring_regex(fields, r"[eE][-+]?\d{3}"))
    if not len(fields := fields.filter(is_long)):
        return True
    numbers = convert(fields, spelling)
    # Most programs print the shortest digits that give the float back, as Arrow does.
    is_other = pc.not_equal(numbers.cast(pa.string()), fields)
    digits = standard(fields.filter(is_other), spelling)
    return all(map(_holds, numbers.filter(is_other).to_pylist(), digits.to_pylist()))


def _has_exponent(fields: pa.Array) -> bool:
    text = fields.buffers()[2].to_pybytes()
    return b"e" in text or b"E" in text


def _holds(number: float, text: str | None) -> bool:
    """Whether the float, printed with as many digits as the text or as few as it needs, is that number."""
    if text is None:
        return True
    mantissa, style, _ = text.lower().partition("e")
    if text == f"{number:.{len(mantissa.partition('.')[2])}{style or 'f'}}":  # As printf writes it.
        return True
    if not (exact := Decimal(text)).is_finite():
        return True
    places = len(exact.as_tuple().digits) - 1
    return exact == Decimal(f"{number:.{places}e}") or exact == Decimal(repr(number))
