"""Keys as bytes that are equal exactly when the keys are, each ending in NUL.

A str is its UTF-8. Any other key is the byte FF, which UTF-8 never has, and then JSON. Where the bytes
do not tell the key's type (1, 1.0 and True share theirs), the keys themselves travel beside them.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec

from ringmr.data.encoding.blocks import count_byte
from ringmr.data.encoding.frames import decode_texts
from ringmr.data.encoding.keys import canonical_keys

_EXACT = {int, str, type(None)}
_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder(int | str | tuple | None)


def encode_keys(keys: list[Any]) -> tuple[bytes, list[Any] | None]:
    """The bytes, and the keys again if `decode_keys` could not give them back."""
    with suppress(TypeError, ValueError):  # Mixed types, a lone surrogate, or an int of thousands of digits.
        if type(keys[0]) is str:
            data = "\0".join(keys).encode() + b"\0"
            if count_byte(data, 0) == len(keys):
                return data, None
        elif _are_json(keys):
            return as_json(keys), None
    keys = canonical_keys(keys)
    if str not in set(map(type, keys)):
        with suppress(ValueError):
            return as_json(_all_plain(keys)), keys
    return b"".join(_once_each(_bytes_of, keys)), keys


def as_json(plain: list[Any]) -> bytes:
    return b"\xff" + _encoder.encode_lines(plain).replace(b"\n", b"\0\xff")[:-1]


def _are_json(keys: list[Any]) -> bool:
    kinds = set(map(type, keys))
    if kinds == {tuple}:
        return _EXACT.issuperset(map(type, chain.from_iterable(keys)))
    return kinds <= {int, type(None)}


def _all_plain(keys: list[Any]) -> list[Any]:
    """What `_plain` gives for each, but for strings and ints that JSON refuses."""
    kinds = set(map(type, keys))
    if kinds <= _EXACT:
        return keys
    if kinds == {float}:
        return [key if key % 1 > 0 else _plain_number(key) for key in keys]
    if kinds == {bytes}:
        return [{"bytes": key} for key in keys]
    if kinds == {tuple} and set(map(len, keys)) == {width := len(keys[0])} != {0}:
        fields = list(chain.from_iterable(keys))
        return list(zip(*(_all_plain(fields[at::width]) for at in range(width)), strict=True))
    return _once_each(_plain, keys)


def _once_each(function: Callable[[Any], Any], keys: list[Any]) -> list[Any]:
    results = {key: function(key) for key in set(keys)}
    return list(map(results.__getitem__, keys))


def are_texts(data: bytes) -> bool:
    return 0xFF not in data


def decode_keys(data: bytes) -> list[Any]:
    if are_texts(data):
        return decode_texts(data)
    if count_byte(data, 0xFF) == count_byte(data, 0):
        return _decoder.decode_lines(data.translate(bytes.maketrans(b"\0\xff", b"\n ")))
    return [
        _decoder.decode(key[1:]) if key[:1] == b"\xff" else key.decode() for key in data.split(b"\0")[:-1]
    ]


def _bytes_of(key: Any) -> bytes:
    plain = _plain(key)
    if isinstance(plain, str) and "\0" not in plain:
        return plain.encode() + b"\0"
    return b"\xff" + _encoder.encode(plain) + b"\0"


def _plain(key: Any) -> Any:
    """JSON data that is the same for equal keys and for no others."""
    if isinstance(key, str):
        try:
            key.encode()
        except UnicodeError:
            return {"str": key.encode(errors="surrogatepass")}
        return key
    if isinstance(key, tuple):
        return list(map(_plain, key))
    if isinstance(key, int | float | Decimal):
        return _plain_number(key)
    if isinstance(key, datetime):
        if key.tzinfo and key.replace(fold=0).utcoffset() != key.replace(fold=1).utcoffset():
            # Where the clocks change, Python finds times equal by the wall clock, and only within one zone.
            return {"wall": [_plain(key.replace(tzinfo=None)), repr(key.tzinfo)]}
        since = key - datetime(1970, 1, 1, tzinfo=None if key.utcoffset() is None else UTC)
        return {
            "naive" if key.utcoffset() is None else "aware": [_plain(since), getattr(key, "nanosecond", 0)]
        }
    if isinstance(key, time):
        return {"time": _plain(datetime.combine(date(2000, 1, 1), key))}
    if isinstance(key, timedelta):
        return {"span": [key.days, key.seconds, key.microseconds, getattr(key, "nanoseconds", 0)]}
    if isinstance(key, date):
        return {"date": key.toordinal()}
    return key if key is None else {"bytes": key}


def _plain_number(number: int | float | Decimal) -> Any:
    try:
        above, below = number.as_integer_ratio()
        if below == 1:
            _encoder.encode(above)
            return above
        if (nearest := float(number)).as_integer_ratio() == (above, below):
            return nearest
    except (OverflowError, ValueError):
        if number != number or abs(number) == float("inf"):
            return {"number": str(float(number))}
    return {"number": f"{above:x}/{below:x}"}
