"""Small numpy arrays of one shape and type, as one matrix. Unpickling each would take ten times as long."""

import sys
from typing import Any

import msgspec

_ROW_BYTES_MAX = 16 << 10  # A larger array costs little to unpickle, beside its copying.
_decode = msgspec.msgpack.Decoder(tuple[str, list[int], bytearray]).decode


def encode_matrix(values: list[Any]) -> bytes | None:
    """None unless they are such arrays."""
    first, numpy = values[0], sys.modules.get("numpy")
    if not numpy or type(first) is not getattr(numpy, "ndarray", None):  # Its import may be under way.
        return None
    dtype, shape = first.dtype, first.shape
    if not (shape and dtype.kind in "biufc" and dtype.isbuiltin == 1 and 0 < first.nbytes <= _ROW_BYTES_MAX):
        return None
    for each in values:
        if type(each) is not numpy.ndarray or each.shape != shape or each.dtype != dtype:
            return None
        if not each.flags.c_contiguous:
            return None
    return msgspec.msgpack.encode((dtype.str, shape, b"".join(values)))


def decode_matrix(data: memoryview) -> list[Any]:
    """The rows of a copy, so that a job may change them."""
    import numpy as np

    dtype, shape, content = _decode(data)
    return list(np.frombuffer(content, dtype).reshape(-1, *shape))
