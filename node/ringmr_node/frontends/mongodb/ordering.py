"""Values as bytes that sort in MongoDB's order, and are equal for values that it holds equal."""

import math
from decimal import Decimal
from typing import Any

from ringmr.data.documents.extended_json import Long, Special, Unsupported
from ringmr_node.frontends.scripts.collation import END, by_code_point, double, reversing

NUMBERS = (int, float, Long, Decimal)

_KINDS = "minKey undefined null number string object array binData objectId bool date timestamp regex maxKey"
_RANKS = {kind: bytes([rank]) for rank, kind in enumerate(_KINDS.split(), 1)}
UNDEFINED = _RANKS["undefined"]


def _exactly(number: Decimal) -> bytes:
    """For numbers of one sign."""
    digits = bytes([digit + 1 for digit in number.as_tuple().digits]).rstrip(b"\1")
    size = (number.adjusted() + (1 << 63)).to_bytes(8) + digits + END
    return reversing(size) if number < 0 else size


def _number(number: float | Decimal) -> bytes:
    """The nearest double, and if that is not the number, on which side it lies and what it is."""
    nearest = float(number if type(number) is float or -1e308 < number < 1e308 else Decimal(number))
    if math.isnan(nearest):
        return END  # Below every other number.
    if nearest == number:
        return b"\1" + double(nearest) + b"\2"
    return b"\1" + double(nearest) + (b"\1" if number < nearest else b"\3") + _exactly(Decimal(number))


def encode(value: Any) -> bytes:
    """The first byte tells the type."""
    kind = type(value)
    if kind is str:
        return _RANKS["string"] + by_code_point(value) + END
    if kind in NUMBERS:
        return _RANKS["number"] + _number(value)
    if value is None:
        return _RANKS["null"]
    if kind is bool:
        return _RANKS["bool"] + bytes([value])
    if kind is list:
        return _RANKS["array"] + b"".join(map(encode, value)) + END
    if kind is Special:
        if value.kind not in _RANKS:
            raise Unsupported(value)
        return _RANKS[value.kind] + encode(value.content)
    members = zip(value, map(encode, value.values()), strict=True)  # Their types count before their names.
    return _RANKS["object"] + b"".join([each[:1] + encode(name) + each for name, each in members]) + END
