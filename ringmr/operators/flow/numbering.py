"""The step that gives each element its index among all."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

from ringmr.operators.flow.elements import Items
from ringmr.operators.flow.narrow import Place, Stream, Transform


@dataclass(frozen=True, slots=True)
class Numbering:
    """Gives pairs their places as keys. It must come straight after a sort, where places count pairs."""

    def __call__(self, stream: Stream) -> Stream:
        stream.items = self._numbered(stream.items, stream.place)
        return stream

    def _numbered(self, items: Items, place: Callable[[Transform], Place]) -> Items:
        for first in items:
            start = place(self)[1]
            assert isinstance(start, int)
            yield from enumerate(map(itemgetter(1), chain([first], items)), start)
