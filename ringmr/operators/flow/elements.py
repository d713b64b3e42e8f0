"""A Dataset's elements are any values, and stored records are pairs. This is how each becomes the other."""

from collections.abc import Callable, Iterator
from typing import Any

from ringmr.data.encoding.frames import NO_KEY
from ringmr.data.encoding.keys import PLAIN, canonical
from ringmr.data.formats.batches import Batch
from ringmr.errors import BadInput

Items = Iterator[Any]
Reader = Callable[[Batch, Items], Items]  # Given a batch, and the iterator to take its values from.


def elements_of(batch: Batch, values: Items) -> Items:
    """A file's records and a range's numbers stand alone. Pairs stay pairs."""
    if batch.path is not None or isinstance(batch.keys, range):
        return values
    pairs = zip(batch.keys, values, strict=False)
    if type(batch.keys) is list and list in map(type, batch.keys):
        if set(map(type, batch.keys)) == {list}:
            return values
        return (pair[1] if type(pair[0]) is list else pair for pair in pairs)
    return pairs


def as_records(elements: Items) -> Items:
    for element in elements:
        if (
            type(element) is tuple
            and len(element) == 2
            and (type(element[0]) in PLAIN or _is_key(element[0]))
        ):
            yield element
        else:
            yield NO_KEY, element


def _is_key(value: Any) -> bool:
    if isinstance(value, list | dict | set):
        return False
    try:
        canonical(value)
    except BadInput:
        return False
    return True
