"""The bytes that `encode_keys` gives for tuples of strings and ints, made from their columns."""

from itertools import pairwise

import numpy as np

from ringmr.data.columns.column import Column, Indexes, bounds_of
from ringmr.data.columns.ragged import Texts, bounds_by_nul, gather, windows
from ringmr.data.encoding.key_bytes import as_json

_MARGIN = bytes(4)  # Around the fields' bytes, so that each can be copied with room for its punctuation.


def _json_of(field: Column) -> tuple[bytes, Indexes, Indexes] | None:
    """Bytes, and the start and length in them of each value without quotes. None if one needs an escape."""
    if not isinstance(field, Texts):
        bounds = bounds_by_nul(data := as_json(field.tolist()))
        return data, bounds[:-1] + 1, np.diff(bounds) - 2
    data = bytes(field.packed())
    if b'"' in data or b"\\" in data or np.count_nonzero(np.frombuffer(data, np.uint8) < 32) > len(field):
        return None
    return data, bounds_of(field.sizes)[:-1], field.sizes - 1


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
