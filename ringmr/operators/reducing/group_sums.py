"""The sums of many groups at once. For a few floats or vectors, an exact sum by itself is mostly overhead."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from ringmr.operators.reducing.sums import Addends, subtotal, total

Groups = Iterable[Sequence[Any]]

_ELEMENTS_AT_ONCE = 1 << 14  # Adding them takes a few copies.
_FLOAT_INTS = 1 << 53  # A float holds any int below this.


def _elements(value: Any) -> int:
    if type(value) in (tuple, Addends):
        return sum(map(_elements, value))
    return value.size if type(value).__name__ == "ndarray" else 1


def in_batches(groups: Groups) -> Iterator[list[Sequence[Any]]]:
    """Judges the size of a batch's values by its first."""
    batch: list[Sequence[Any]] = []
    room = 0
    for group in groups:
        if type(group) is not list or len(group) > _ELEMENTS_AT_ONCE:
            yield from filter(None, [batch, [group]])
            batch = []
            continue
        if not batch:
            room = _ELEMENTS_AT_ONCE // max(1, _elements(group[0]))
        batch.append(group)
        if (room := room - len(group)) <= 0:
            yield batch
            batch = []
    if batch:
        yield batch


def sums(groups: Sequence[Sequence[Any]], is_final: bool) -> Iterator[Any]:
    """Each group's `total` or `subtotal`. One that cannot be summed raises only when its turn comes."""
    one_by_one = map(total if is_final else subtotal, groups)
    if len(groups) == 1:
        return one_by_one
    values, counts = list(chain.from_iterable(groups)), list(map(len, groups))
    return _sums(values, counts, is_final) or one_by_one


def _sums(values: list[Any], counts: Any, is_final: bool) -> Iterator[Any] | None:
    import numpy as np

    from ringmr.operators.reducing.float_sums import layers_of, rounded

    kinds, starts = set(map(type, values)), np.cumsum(counts) - counts
    if kinds == {tuple} and len(widths := set(map(len, values))) == 1 and 0 not in widths:
        fields = [_sums(list(field), counts, is_final) for field in zip(*values, strict=True)]
        return zip(*filter(None, fields), strict=True) if all(fields) else None
    if Addends in kinds:
        unpacked = [value if type(value) is Addends else (value,) for value in values]
        counts = np.add.reduceat(list(map(len, unpacked)), starts)
        return _sums(list(chain.from_iterable(unpacked)), counts, is_final)
    if kinds == {np.ndarray}:
        layouts = {(value.shape, value.dtype.char) for value in values}
        if layouts not in ({(values[0].shape, "d")}, {(values[0].shape, "f")}) or not values[0].ndim:
            return None
    elif not kinds <= {int, float} or sum(map(abs, filter(int.__instancecheck__, values))) >= _FLOAT_INTS:
        return None
    add = partial(np.add.reduceat, indices=starts)
    if kinds == {int}:
        return iter(list(add(np.array(values)).tolist()))
    if not (layers := layers_of(np.array(values, float), add, partial(np.repeat, repeats=counts, axis=0))):
        return None
    if is_final:
        layers = [rounded([layer.ravel() for layer in layers]).reshape(layers[0].shape)]
    found, *finer = (layer.tolist() if layer.ndim == 1 else list(layer) for layer in layers)
    for layer, listed in zip(layers[1:], finer, strict=True):
        for at in np.flatnonzero(layer.reshape(len(found), -1).any(axis=1)).tolist():
            coarse = found[at] if type(found[at]) is Addends else [found[at]]
            found[at] = Addends([*coarse, listed[at]])
    if int in kinds:
        for at in np.flatnonzero(add([type(value) is float for value in values]) == 0).tolist():
            found[at] = int(found[at])
    return iter(found)
