"""Building a tree from symbols, which stand for the values that code would handle.

Each side of a branch is followed to its end, so nothing is merged. Whatever comes next is therefore a
callback, which is given a symbol and adds its statements to the current block.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from ringmr.context import params
from ringmr.operators.compiled.operations import OPERATIONS, applied
from ringmr.operators.compiled.plain import are_plain
from ringmr.operators.compiled.tree import (
    Assign,
    Block,
    Branch,
    Collect,
    Constant,
    Count,
    Display,
    Emit,
    Loop,
    NotCompiled,
    Value,
    Variable,
    statements_in,
)

Then = Callable[[Any], None]

_BRANCHES_MAX = 48  # With more, each is left with too few rows to gain.
# These take no time.
_FOLDED = {
    "slice",
    "[]",
    ".get()",
    "==",
    "!=",
    "is",
    "contains",
    "not",
    "bool",
    "+",
    "%",
    "compile",
    "escape",
}
_KEYS = len, abs, int, float, str, str.lower  # For `sorted`, `min` and `max`.
_GIVE_BOOLS = {"<", "<=", ">", ">=", "==", "!=", "is", "contains", "not", "bool"}


@dataclass(frozen=True, slots=True)
class Outside:
    """What the code found outside itself, before it is known to be a function, a module or plain data."""

    value: Any
    name: str


@dataclass(frozen=True, slots=True)
class Method:
    target: Value
    name: str


@dataclass(frozen=True, slots=True)
class Appending:
    """The method `append` or `extend` of a list that only this variable holds."""

    variable: str
    name: str


@dataclass(frozen=True, slots=True)
class Total:
    """A variable to which a loop only adds, before and after a round's `addend`."""

    variable: str
    addend: Value | None = None


@dataclass(frozen=True, slots=True)
class Cut:
    """A slice whose ends vary."""

    start: Value
    stop: Value


@dataclass(frozen=True, slots=True)
class Lazy:
    """A generator or another iterator. It is not data, so it stays on the stack until its one use."""

    run: Callable[[Then], None]


class Builder:
    def __init__(self) -> None:
        self.block: Block = []
        self._branches = 0
        self._bools: set[Value] = set()
        self._plain: dict[int, Constant] = {}

    def data(self, symbol: Any) -> Value:
        if isinstance(symbol, Constant | Variable | Display):
            return symbol
        if isinstance(symbol, Total):
            raise NotCompiled(f"`{symbol.variable}` keeps its value from one round of a loop to the next")
        if not isinstance(symbol, Outside):
            raise NotCompiled("it keeps an iterator, a method or an exception, and does not use it at once")
        if id(symbol.value) not in self._plain:
            value = dict(params) if symbol.value is params else symbol.value
            if not are_plain([value]):
                raise NotCompiled(f"it uses `{symbol.name}`, which is not plain data")
            self._plain[id(symbol.value)] = Constant(value)
        return self._plain[id(symbol.value)]

    def apply(self, name: str, *symbols: Any, keywords: Mapping[str, Any] | None = None) -> Value:
        if name not in OPERATIONS:
            raise NotCompiled(f"it uses `{name}`")
        if name == "[]" and isinstance(cut := symbols[1], Cut):
            return self.apply("[:]", symbols[0], cut.start, cut.stop)
        arguments = tuple(map(self.data, symbols))
        named = {each: self._constant(symbol, each) for each, symbol in (keywords or {}).items()}
        if name == "[]" and isinstance(whole := arguments[0], Display) and isinstance(arguments[1], Constant):
            items = dict(zip(whole.names, whole.items, strict=True)) if whole.kind is dict else whole.items
            with suppress(LookupError, TypeError):
                found = items[arguments[1].value]
                return Display(whole.kind, found) if isinstance(found, tuple) else self.data(found)
        if name in _FOLDED and all(isinstance(each, Constant) for each in arguments):
            with suppress(Exception):  # It is an error only if some record comes this way.
                return self.data(applied(name, arguments, 1, named))
        if name == "bool" and arguments[0] in self._bools and len(arguments) == 1 and not named:
            return arguments[0]
        self.block.append(Assign(target := Variable(), name, arguments, named))
        if name in _GIVE_BOOLS:
            self._bools.add(target)
        return target

    def _constant(self, symbol: Any, name: str) -> Any:
        if name == "key" and isinstance(symbol, Outside) and any(symbol.value is each for each in _KEYS):
            return symbol.value
        if not isinstance(found := self.data(symbol), Constant):
            raise NotCompiled(f"its argument `{name}` is not a constant")
        return found.value

    def display(self, kind: type, symbols: Sequence[Any]) -> Display:
        return Display(kind, tuple(map(self.data, symbols)))

    def extended(self, start: Any, more: Any) -> Value:
        """A new list, with the items of a list and then those of anything."""
        more = self.consumed(more)
        if isinstance(more, Constant) and type(more.value) is tuple:
            more = Display(tuple, tuple(map(Constant, more.value)))
        if isinstance(start, Display) and isinstance(more, Display) and more.kind in (list, tuple):
            return Display(list, start.items + more.items)
        more = self.apply("list", more)
        return more if isinstance(start, Display) and not start.items else self.apply("+", start, more)

    def pairs(self, symbol: Any) -> Any:
        """The same, where a str or a dict would be refused although it can be iterated."""
        is_sound = isinstance(symbol, Lazy) or (isinstance(symbol, Display) and symbol.kind is not dict)
        return symbol if is_sound else self.apply("sequence", symbol)

    def unpack(self, symbol: Any, count: int) -> Sequence[Value]:
        if isinstance(symbol, Display) and symbol.kind is not dict and len(symbol.items) == count:
            return symbol.items
        checked = self.apply("unpack", self.consumed(symbol), Constant(count))
        return [self.apply("[]", checked, Constant(at)) for at in range(count)]

    def unpack_around(self, symbol: Any, before: int, after: int) -> Sequence[Value]:
        """As in `first, *rest = symbol`. The rest is a list."""
        whole = self.apply("list", self.consumed(symbol))
        if before and after:
            self.apply("[]", whole, Constant(before + after - 1))  # It fails if the two ends overlap.
        places = [*range(before), slice(before, -after or None), *range(-after, 0)]
        return [self.apply("[]", whole, Constant(place)) for place in places]

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer, self.block = self.block, block
        yield
        self.block = outer

    def branch(self, condition: Any, then: Callable[[bool], None]) -> None:
        if isinstance(condition := self.data(condition), Constant):
            return then(bool(condition.value))
        self._branches += 1
        if self._branches > _BRANCHES_MAX:
            raise NotCompiled("it has too many branches")
        truth = self.apply("bool", condition)
        self.block.append(branch := Branch(truth, [], []))
        for is_true, block in (True, branch.then), (False, branch.otherwise):
            with self.inside(block):
                then(is_true)

    def iterate(self, symbol: Any, each: Then) -> None:
        if isinstance(symbol, Lazy):
            symbol.run(each)
        elif isinstance(symbol, Display) and symbol.kind is not dict:
            for item in symbol.items:
                each(item)
        else:
            self.block.append(loop := Loop(Variable(), self.data(symbol), []))
            with self.inside(loop.body):
                each(loop.target)

    def lazy(self, symbol: Any) -> Lazy:
        return Lazy(lambda each: self.iterate(symbol, each))

    def consumed(self, symbol: Any) -> Value:
        """An iterator as the list of its items, and data as it is."""
        if not isinstance(symbol, Lazy):
            return self.data(symbol)
        self.block.append(collect := Collect(Variable(), []))
        with self.inside(collect.body):
            symbol.run(self.emit)
        if any(isinstance(each, Count) for each in statements_in(collect.body)):
            raise NotCompiled("it counts in a comprehension")  # Of which `any` might read only a part.
        return collect.target

    def emit(self, symbol: Any) -> None:
        self.block.append(Emit(self.data(symbol)))

    def count(self, name: Any, amount: Any) -> None:
        if type(text := self._constant(name, "name")) is not str:
            raise NotCompiled("a counter's name is not a str")
        self.block.append(Count(text, self.data(amount)))
