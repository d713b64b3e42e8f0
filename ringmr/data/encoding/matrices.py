"""Small numpy arrays of one shape and type, as one matrix. Unpickling each would take ten times as long."""

import sys
from operator import attrgetter
from typing import Any

import msgspec

_ROW_BYTES_MAX = 16 << 10  # A larger array costs little to unpickle, beside its copying.
_layout_of = attrgetter("shape", "dtype", "flags.c_contiguous")
_decode = msgspec.msgpack.Decoder(tuple[str, list[int], bytearray]).decode


def stacked(values: list[Any]) -> Any:
    """None unless they are such arrays."""
    first, numpy = values[0], sys.modules.get("numpy")
    if not numpy or type(first) is not getattr(numpy, "ndarray", None):  # Its import may be under way.
        return None
    dtype, shape = first.dtype, first.shape
    if not (shape and dtype.kind in "biufc" and dtype.isbuiltin == 1 and 0 < first.nbytes <= _ROW_BYTES_MAX):
        return None
    if set(map(type, values)) != {numpy.ndarray} or set(map(_layout_of, values)) != {(shape, dtype, True)}:
        return None
    return numpy.frombuffer(b"".join(values), dtype).reshape(-1, *shape)


def encode_matrix(rows: Any) -> bytes:
    return msgspec.msgpack.encode((rows.dtype.str, rows.shape[1:], rows.tobytes()))


def decode_matrix(data: memoryview) -> Any:
    """A copy, so that a job may change its rows."""
    import numpy as np

    dtype, shape, content = _decode(data)
    return np.frombuffer(content, dtype).reshape(-1, *shape)
