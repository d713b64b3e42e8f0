"""Expressions whose columns have been resolved. Every column of a query has an id that no other has."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ringmr_node.frontends.sql.compiler.catalog import functions
from ringmr_node.frontends.sql.compiler.dialect import identifier

NOT_DISTINCT = "IS NOT DISTINCT FROM"
_NONE = frozenset[str]()


@dataclass(eq=False)
class Term:
    """SQL text with other terms in it. It never changes, and has the parentheses to stand anywhere.

    `kind` is an operator such as `=`, `AND` or `IN`, or a word such as `column`, `literal`, `call` or
    `window`. It is empty for syntax that the compiler need not look into.
    """

    pieces: Sequence["str | Term"]
    kind: str = ""
    name: str = ""  # Of a column, function, clause or argument, or a string's value.
    shadowed: "Term | None" = None  # The item with this column's name, which counts once grouping drops it.

    def __post_init__(self) -> None:
        self.parts: list[Term] = [each for each in self.pieces if isinstance(each, Term)]
        self.id: str | None = self.name if self.kind == "column" else None  # If it is just a column.
        if self.kind == "parentheses":
            self.id = self.parts[0].id
        self.sql: str = self.id or "".join(
            [each if isinstance(each, str) else each.sql for each in self.pieces]
        )
        self.refs: frozenset[str] = frozenset([self.id]) if self.id else _NONE
        self.calls: frozenset[str] = frozenset([self.name]) if self.kind in ("call", "window call") else _NONE
        if self.parts:
            self.refs = self.refs.union(*[each.refs for each in self.parts])
            self.calls = self.calls.union(*[each.calls for each in self.parts])

    @property
    def bare(self) -> "Term":
        return self.parts[0].bare if self.kind == "parentheses" else self

    @property
    def function(self) -> str:
        return self.name if self.kind == "call" else ""

    @property
    def arguments(self) -> list["Term"]:
        return [each for each in self.parts if each.kind != "clause"]

    def clause(self, name: str) -> "Term | None":
        return next((each for each in self.parts if each.kind == "clause" and each.name == name), None)

    @property
    def volatile(self) -> bool:
        return not self.calls.isdisjoint(functions().volatile)

    @property
    def expands(self) -> bool:
        return not self.calls.isdisjoint(functions().expanding)

    def walk(self) -> Iterator["Term"]:
        waiting = [self]
        while waiting:
            yield (term := waiting.pop())
            waiting += term.parts

    def has(self, kind: str) -> bool:
        return any(each.kind == kind for each in self.walk())

    def split(self, connector: str) -> list["Term"]:
        """The parts of a chain of AND, or of OR."""
        if self.bare.kind != connector:
            return [self]
        return [each for part in self.bare.parts for each in part.split(connector)]

    def rewritten(self, change: Callable[["Term"], "Term | None"]) -> "Term":
        """With each outermost part that `change` has something for replaced by that."""
        if changed := change(self):
            return changed
        pieces = [each if isinstance(each, str) else each.rewritten(change) for each in self.pieces]
        return self if pieces == list(self.pieces) else replace(self, pieces=pieces)

    def substituted(self, terms: Mapping[str, "Term"]) -> "Term":
        return self.rewritten(lambda part: terms.get(part.name) if part.kind == "column" else None)


NULL = Term(["NULL"], "word")


def column(id: str, shadowed: Term | None = None) -> Term:
    return Term([id], "column", id, shadowed)


def number(value: float | str) -> Term:
    return Term([f"({value})" if str(value).startswith("-") else str(value)], "literal")


def string(text: str) -> Term:
    return Term(["'" + text.replace("'", "''") + "'"], "literal", text)


def formed(*pieces: str | Term, kind: str = "", name: str = "") -> Term:
    return Term(pieces, kind, name)


def separated(terms: Iterable[Term], separator: str = ", ") -> list[str | Term]:
    return [piece for term in terms for piece in (separator, term)][1:]


def call(name: str, *arguments: Term) -> Term:
    return formed(f"{identifier(name)}(", *separated(arguments), ")", kind="call", name=name)


def clause(words: str, terms: Sequence[Term]) -> Term | str:
    return formed(f" {words} ", *separated(terms), kind="clause", name=words) if terms else ""


def window(
    function: Term, keys: Sequence[Term] = (), order: Sequence[Term] = (), frame: Term | str = ""
) -> Term:
    over = clause("PARTITION BY", keys), clause("ORDER BY", order), frame
    return formed(replace(function, kind="window call"), " OVER (", *over, ")", kind="window")


def labelled(name: str, term: Term) -> Term:
    """A named argument."""
    return formed(f"{identifier(name)} := ", term, kind="label", name=name)


def unnested(unnest: Term) -> Term:
    """Only by itself can it be of a struct, and give several columns. Like this, DuckDB refuses those."""
    return formed("coalesce(", unnest, ")", kind="unnest")


def cast(term: Term, kind: str, tries: bool = False) -> Term:
    return formed("TRY_CAST(" if tries else "CAST(", term, f" AS {kind})")


def operation(operator: str, *operands: Term) -> Term:
    if len(operands) == 1:
        return operands[0]
    return formed("(", *separated(operands, f" {operator} "), ")", kind=operator)


def equated(conditions: Iterable[Term], left: Iterable[str], right: Iterable[str]) -> list[tuple[Term, Term]]:
    """The pairs of a value from the left columns and one from the right that must be equal."""
    lefts, rights = set(left), set(right)
    return [
        (first, second)
        for condition in conditions
        if condition.bare.kind in ("=", NOT_DISTINCT) and not condition.volatile
        for first, second in (condition.bare.parts, condition.bare.parts[::-1])
        if first.refs and second.refs and first.refs <= lefts and second.refs <= rights
    ]
