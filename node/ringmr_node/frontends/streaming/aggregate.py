"""The reducer that Hadoop calls `aggregate`. Each key names its function, as in `LongValueSum:word`."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter

from ringmr.errors import JobFailed
from ringmr.streaming.settings import TAB, Split
from ringmr_node.frontends.streaming.lines import halves

_LINES_AT_A_TIME = 4096
_AT_TAB = Split(TAB, 1)


def _histogram(values: Iterable[bytes]) -> bytes:
    """Of how often each value occurs: the values, then the least, median, most, mean and deviation."""
    seen: Counter[bytes] = Counter()
    for value in values:
        name, tab, times = value.rpartition(b"\t")
        seen[name if tab else value] += int(times) if tab else 1
    counts = sorted(seen.values())
    figures = [len(counts), counts[0], counts[len(counts) // 2], counts[-1]]
    return "\t".join(map(str, [*figures, statistics.fmean(counts), statistics.pstdev(counts)])).encode()


_FUNCTIONS: dict[bytes, Callable[[Iterable[bytes]], bytes | float]] = {
    b"DoubleValueSum": lambda values: math.fsum(map(float, values)),
    b"LongValueMax": lambda values: max(map(int, values)),
    b"LongValueMin": lambda values: min(map(int, values)),
    b"LongValueSum": lambda values: sum(map(int, values)),
    b"StringValueMax": max,
    b"StringValueMin": min,
    b"UniqValueCount": lambda values: sum(1 for _ in groupby(values)),  # Equal keys' values come sorted.
    b"ValueHistogram": _histogram,
}


def aggregated(chunks: Iterable[bytes], split: Split = _AT_TAB, separator: bytes = TAB) -> Iterator[bytes]:
    given = chain.from_iterable(chunk[:-1].split(b"\n") for chunk in chunks)
    lines = _results(given, split, separator)
    return iter(lambda: b"".join(islice(lines, _LINES_AT_A_TIME)), b"")


def _results(lines: Iterable[bytes], split: Split, separator: bytes) -> Iterator[bytes]:
    pairs = (halves(line, split) if split.fields > 1 else line.partition(split.separator) for line in lines)
    for key, group in groupby(pairs, itemgetter(0)):
        function, colon, name = key.partition(b":")
        shown = key.decode(errors="backslashreplace")
        if not colon or function not in _FUNCTIONS:
            known = b", ".join(_FUNCTIONS).decode()
            raise JobFailed(f"for `aggregate`, a key is FUNCTION:NAME, with one of {known}", record=shown)
        try:
            result = _FUNCTIONS[function](pair[-1] or b"" for pair in group)
        except (ValueError, OverflowError) as error:
            raise JobFailed(f"`aggregate` cannot read a number: {error}", record=shown) from None
        yield b"%b%b%b\n" % (name, separator, result if isinstance(result, bytes) else str(result).encode())
