"""Whether floats hold the numbers that a column spells."""

from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ringmr.data.formats.delimited.spellings import convert, standard

_DIGITS_HELD = 15  # A float in the usual range holds any number of so many.
_UINT64_DIGITS = 19
_POWERS = np.array([float(10**power) for power in range(23)])  # Those of ten that a float holds.


def floats_hold(fields: pa.Array, spelling: str) -> bool:
    """For a column that fits a spelling of floats."""
    sizes, with_exponents = pc.binary_length(fields), has_exponent(fields)
    if not with_exponents and (pc.max(sizes).as_py() or 0) <= _DIGITS_HELD:
        return True
    is_long = pc.greater(sizes, _DIGITS_HELD)
    if with_exponents:
        is_long = pc.or_(is_long, pc.match_substring_regex(fields, r"[eE][-+]?\d{3}"))
    if not len(fields := fields.filter(is_long)):
        return True
    numbers = convert(fields, spelling)
    if spelling == "float":
        is_unsure = pa.array(~_are_nearest(fields, numbers.to_numpy(), with_exponents))
        fields, numbers = fields.filter(is_unsure), numbers.filter(is_unsure)
    # Most programs print the shortest digits that give the float back, as Arrow does.
    is_other = pc.not_equal(numbers.cast(pa.string()), fields)
    digits = standard(fields.filter(is_other), spelling)
    return all(map(_holds, numbers.filter(is_other).to_pylist(), digits.to_pylist()))


def _are_nearest(fields: pa.Array, numbers: NDArray[Any], with_exponents: bool) -> Any:
    """Where a float is sure to be within half a unit of its text's last digit."""
    if with_exponents:
        fields = pc.list_element(pc.split_pattern(pc.ascii_lower(fields), "e"), 0)
    digits = pc.ascii_ltrim(pc.replace_substring(fields, ".", ""), "-0")
    sizes = pc.binary_length(digits).to_numpy()
    whole = pc.if_else((sizes > 0) & (sizes <= _UINT64_DIGITS), digits, "0").cast(pa.uint64()).to_numpy()
    numbers = np.abs(numbers)
    with np.errstate(all="ignore"):
        # With a power that is beyond the table, the product is far from the digits.
        scale = _POWERS.take(np.rint(np.log10(whole / numbers)).astype(int), mode="clip")
        product, (high, low), (scale_high, scale_low) = numbers * scale, _halves(numbers), _halves(scale)
        lost = high * scale_high - product + high * scale_low + low * scale_high + low * scale_low
        last_bits = whole & 0x7FF  # A float holds the rest exactly.
        is_near = np.abs((whole - last_bits) - product + last_bits - lost) < 0.499
    return is_near & (whole > 0)


def _halves(numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Dekker's split: products of such halves need no rounding."""
    scaled = numbers * (2**27 + 1)
    high = scaled - (scaled - numbers)
    return high, numbers - high


def has_exponent(fields: pa.Array) -> bool:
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
