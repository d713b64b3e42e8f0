"""Where each element goes, as (partition, element), and what the receiving task makes of them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice, product, repeat
from typing import Any

from ringmr.operators.flow.elements import Items
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.tasks.hashing import first_target
from ringmr.spark.tasks.spilling import held

DEALT_TOGETHER = 10  # Spark's `repartition` moves elements in batches of so many.
_BATCH_MAX = 1 << 14  # Spark's batches stop growing at 64 KB, which so many small elements fill.


def by_key(function: Function, partitions: int, _: int, pairs: Items) -> Items:
    return ((int(function(key) % partitions), (key, value)) for key, value in pairs)


def range_of(bounds: list[Any], keyfunc: Function | None, ascending: bool, key: Any) -> int:
    place = bisect_left(bounds, keyfunc(key) if keyfunc else key)
    return place if ascending else len(bounds) - place


def dealt(partitions: int, partition: int, elements: Items) -> Items:
    first = first_target(partition, partitions) + 1
    return (((first + at // DEALT_TOGETHER) % partitions, each) for at, each in enumerate(elements))


def whole(targets: Sequence[int], partition: int, elements: Items) -> Items:
    return zip(repeat(targets[partition]), elements, strict=False)


def as_side(side: int, partition: int, elements: Items) -> Items:
    return ((partition, (side, each)) for each in elements)


def copied(side: int, lefts: int, rights: int, partition: int, elements: Items) -> Items:
    """To every pair of partitions that this one is part of. Side 0 is the right one, which is held."""
    if side:
        targets = range(partition * rights, (partition + 1) * rights)
    else:
        targets = range(partition, lefts * rights, rights)
    return ((target, (side, each)) for each in elements for target in targets)


def _sides(tagged: Items) -> tuple[Sequence[Any], Items]:
    """Side 0 arrives first."""
    later: list[Any] = []

    def first() -> Items:
        for side, element in tagged:
            if side:
                return later.append(element)
            yield element

    return held(first()), chain(later, (element for _, element in tagged))


def zipped(partition: int, tagged: Items) -> Items:
    lefts, rights = _sides(tagged)
    try:
        yield from zip(lefts, rights, strict=True)
    except ValueError:
        raise ValueError(f"the RDDs of a zip differ in the length of partition {partition}") from None


def _batches(size: int, elements: Items) -> Iterator[list[Any]]:
    """With a size of 0, each is twice as long as the last."""
    for number in count():
        if not (batch := list(islice(elements, size or min(1 << min(number, 32), _BATCH_MAX)))):
            return
        yield batch


def crossed(left_batch: int, right_batch: int, _: int, tagged: Items) -> Items:
    """Spark pairs whole batches, so their sizes decide the order."""
    rights, lefts = _sides(tagged)
    for left in _batches(left_batch, lefts):
        for right in _batches(right_batch, iter(rights)):
            yield from product(left, right)
