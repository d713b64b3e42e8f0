"""Functions of one element or of one partition, which an RDD's methods are made of."""

import base64
import heapq
import math
import shlex
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import reduce
from itertools import count, islice
from typing import Any

from ringmr.operators.flow.elements import Items
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.resultiterable import ResultIterable


def itself(element: Any) -> Any:
    return element


def earlier(one: Any, _: Any) -> Any:
    return one


def nth(start: int, step: int, number: int) -> int:
    return start + step * number


def with_value(value: Any, element: Any) -> tuple[Any, Any]:
    return element, value


def of_key(function: Function, pair: Any) -> Any:
    return function(pair[0])


def has_key(key: Any, pair: Any) -> Any:
    return pair[0] == key


def value_mapped(function: Function, pair: Any) -> tuple[Any, Any]:
    """As in Spark, any sequence is a pair, and only its first two fields count."""
    return pair[0], function(pair[1])


def value_flat_mapped(function: Function, pair: Any) -> Items:
    return ((pair[0], value) for value in function(pair[1]))


def onto_zero(zero: Any, add: Function, value: Any) -> Any:
    return add(deepcopy(zero), value)


def added(create: Function, add: Function, state: Any, value: Any) -> Any:
    """An Ellipsis stands for no state yet."""
    return create(value) if state is ... else add(state, value)


def tagged(side: int, value: Any) -> tuple[int, Any]:
    return side, value


def untagged(sides: int, values: Iterable[tuple[int, Any]]) -> tuple[ResultIterable[Any], ...]:
    from ringmr.spark.tasks.spilling import held

    if isinstance(getattr(values, "data", values), list):
        return as_groups([value for own, value in values if own == side] for side in range(sides))
    return as_groups(held(value for own, value in values if own == side) for side in range(sides))


def as_groups(sides: Iterable[Sequence[Any]]) -> tuple[ResultIterable[Any], ...]:
    return tuple(map(ResultIterable, sides))


def matches(how: str, sides: Sequence[Collection[Any]]) -> Iterable[tuple[Any, Any]]:
    lefts, rights = sides
    if not lefts and how in ("right", "outer"):
        lefts = [None]
    if not rights and how in ("left", "outer"):
        rights = [None]
    return ((left, right) for left in lefts for right in rights)


def unmatched(sides: Sequence[Collection[Any]]) -> Iterable[Any]:
    return () if sides[1] else sides[0]


def is_on_all_sides(pair: tuple[Any, Sequence[Collection[Any]]]) -> bool:
    return all(pair[1])


def is_comparable(element: Any) -> bool:
    return not (element is None or (isinstance(element, float) and math.isnan(element)))


def both_ends(element: Any) -> tuple[Any, Any]:
    return element, element


def widened(one: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
    return min(one[0], other[0]), max(one[1], other[1])


def as_line(element: Any) -> str:
    return element.decode(errors="replace") if isinstance(element, bytes) else str(element)


# The rest are given a partition's number, and its elements.


def without_number(function: Function, _: int, elements: Items) -> Any:
    return function(elements)


def only_in(partitions: Collection[int], function: Function, partition: int, elements: Items) -> Items:
    """Nothing is computed for the other partitions, since nothing asks for their elements."""
    if partition in partitions:
        yield from ((partition, result) for result in function(elements))


def in_one_list(_: int, elements: Items) -> list[list[Any]]:
    return [list(elements)]


def numbered(starts: Sequence[int], step: int, partition: int, elements: Items) -> Items:
    return zip(elements, count(starts[partition], step), strict=False)


def keyed_by_partition(partitions: int, partition: int, elements: Items) -> Items:
    return ((partition % partitions, each) for each in elements)


def each_called(function: Function, _: int, elements: Items) -> tuple[()]:
    for element in elements:
        function(element)
    return ()


def called_once(function: Function, _: int, elements: Items) -> tuple[()]:
    if isinstance(result := function(elements), Iterable):  # A generator's body has not run yet.
        deque(result, 0)
    return ()


def counted(_: int, elements: Items) -> list[int]:
    return [sum(1 for _ in elements)]


def summed(_: int, elements: Items) -> list[Any]:
    return [sum(elements)]


def reduced(function: Function, _: int, elements: Items) -> list[Any]:
    return [reduce(function, elements, first) for first in islice(elements, 1)]


def folded(zero: Any, add: Function, _: int, elements: Items) -> list[Any]:
    return [reduce(add, elements, deepcopy(zero))]  # A worker runs several tasks with the one zero.


def tallied(_: int, elements: Items) -> Iterable[tuple[Any, int]]:
    return Counter(elements).items()


def largest(number: int, key: Function | None, _: int, elements: Items) -> list[Any]:
    return heapq.nlargest(number, elements, key)


def smallest(number: int, key: Function | None, _: int, elements: Items) -> list[Any]:
    return heapq.nsmallest(number, elements, key)


def in_buckets(edges: Sequence[Any], width: float | None, _: int, elements: Items) -> list[list[int]]:
    """With a `width`, the edges are evenly spaced. The last bucket includes its upper edge."""
    counts, low, high = [0] * (len(edges) - 1), edges[0], edges[-1]
    for each in filter(is_comparable, elements):
        if low <= each <= high:
            bucket = int((each - low) / width) if width else bisect_right(edges, each) - 1
            counts[min(bucket, len(counts) - 1)] += 1
    return [counts]


def piped(command: str, variables: Mapping[str, str], checks: bool, _: int, elements: Items) -> Items:
    from ringmr.operators.flow import piping

    lines = (str(each).rstrip("\n").encode() + b"\n" for each in elements)
    chunks = iter(lambda: b"".join(islice(lines, 256)), b"")
    for output in piping.piped(shlex.split(command), chunks, variables, check=checks):
        yield from output[:-1].decode().split("\n")


def as_pickle_lines(size: int, _: int, elements: Items) -> Items:
    import cloudpickle

    for batch in iter(lambda: list(islice(elements, size)), []):
        yield base64.b64encode(cloudpickle.dumps(batch)).decode()
