"""The bytes that `encode_keys` gives for tuples of strings and ints, made from their columns and back."""

from itertools import pairwise

import msgspec
import numpy as np

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Column, Indexes, bounds_of
from ringmr.data.columns.ragged import Texts, bounds_by_nul, gather, windows
from ringmr.data.encoding.key_bytes import as_json, decode_keys

_MARGIN = bytes(4)  # Around the fields' bytes, so that each can be copied with room for its punctuation.
_decode_ints = msgspec.json.Decoder(int).decode_lines


def _json_of(field: Column) -> tuple[bytes, Indexes, Indexes] | None:
    """Bytes, and the start and length in them of each value without quotes. None if one needs an escape."""
    if not isinstance(field, Texts):
        bounds = bounds_by_nul(data := as_json(field.tolist()))
        return data, bounds[:-1] + 1, np.diff(bounds) - 2
    data = bytes(field.packed())
    if b'"' in data or b"\\" in data or np.count_nonzero(np.frombuffer(data, np.uint8) < 32) > len(field):
        return None
    return data, bounds_of(field.sizes)[:-1], field.sizes - 1


def decode_tuples(data: bytes, bounds: Indexes) -> list[Column] | None:
    """The fields, if all keys are tuples of strings and ints in the same places, and none has an escape."""
    (first,), array = decode_keys(data[: bounds[1]]), np.frombuffer(data, np.uint8)
    if not (type(first) is tuple and first) or b"\\" in data:
        return None
    starts, lasts, fields = bounds[:-1] + 2, bounds[1:] - 2, list[Column]()
    if not ((array.take(bounds[:-1]) == 0xFF).all() and (array.take(starts - 1) == ord("[")).all()):
        return None
    quotes, per_key = np.flatnonzero(array == ord('"')), 2 * sum(type(each) is str for each in first)
    if len(quotes) != per_key * len(starts):
        return None
    commas = np.append(np.flatnonzero(array == ord(",")) if int in map(type, first[:-1]) else [], len(data))
    edges = iter(quotes.reshape(len(starts), per_key).T)
    field: Column | None
    for at, sample in enumerate(first, 1):
        if type(sample) is str:
            opening, closing = next(edges), next(edges)
            field = (
                Texts.within(data, starts + 1, closing - starts - 1) if (opening == starts).all() else None
            )
            ends = closing + 1
        else:
            ends = lasts if at == len(first) else commas.take(np.searchsorted(commas, starts)).astype(np.intp)
            field = _ints(data, starts, ends) if ((starts < ends) & (ends <= lasts)).all() else None
        is_parted = (
            ends == lasts
            if at == len(first)
            else (ends < lasts) & (array.take(ends, mode="clip") == ord(","))
        )
        if field is None or not is_parted.all():
            return None
        fields.append(field)
        starts = ends + 1
    return fields


def _ints(data: bytes, starts: Indexes, ends: Indexes) -> Column | None:
    lines = bytes(Texts.within(data, starts, ends - starts).packed()).replace(b"\0", b"\n")
    try:
        return column_of(_decode_ints(lines), "type")
    except msgspec.DecodeError:
        return None


def encode_tuples(fields: list[Column]) -> tuple[bytes, Indexes] | None:
    """And where each key starts, and where the last ends. The fields are Texts or arrays of ints."""
    quotes = [b'"' if isinstance(field, Texts) else b"" for field in fields]
    befores = [b"\xff[" + quotes[0], *map(b",".join, pairwise(quotes))]
    after = quotes[-1] + b"]\0"
    starts, sizes = np.empty((2, len(fields[0]), len(fields)), np.intp)
    parts = [_MARGIN]
    for at, (field, before) in enumerate(zip(fields, befores, strict=True)):
        if (found := _json_of(field)) is None:
            return None
        starts[:, at] = found[1] + (sum(map(len, parts)) - len(before))
        sizes[:, at] = found[2] + len(before)
        parts.append(found[0])
    sizes[:, -1] += len(after)
    keys = np.asarray(gather(b"".join([*parts, _MARGIN]), starts.ravel(), sizes.ravel()))
    places = bounds_of(sizes.ravel())
    bounds = places[:: len(fields)].copy()
    for at, before in enumerate(befores):
        windows(keys, len(before))[places[at : -1 : len(fields)]] = np.void(before)
    windows(keys, len(after))[bounds[1:] - len(after)] = np.void(after)
    return keys.tobytes(), bounds
