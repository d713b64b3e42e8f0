"""Expressions whose columns have been resolved. Every column of a query has an id that no other has."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from sqlglot import exp

from ringmr_node.frontends.sql.compiler.catalog import functions
from ringmr_node.frontends.sql.compiler.dialect import identifier
from ringmr_node.frontends.sql.compiler.printing import Tree, text_of


def column(id: str) -> Tree:
    return exp.Column(this=exp.Identifier(this=id, quoted=False))


def call(name: str, *arguments: Tree) -> Tree:
    return exp.Anonymous(this=name, text=identifier(name), expressions=list(arguments))


def formed(*pieces: str | Tree) -> Tree:
    """Syntax that the compiler need not look into: SQL, and the expressions in between."""
    return exp.Operator(
        expressions=[exp.Var(this=each) if isinstance(each, str) else each for each in pieces]
    )


def labelled(name: str, tree: Tree) -> Tree:
    """A named argument."""
    return exp.Kwarg(this=exp.Var(this=identifier(name)), expression=tree)


def cast(tree: Tree, kind: str, tries: bool = False) -> Tree:
    return formed("TRY_CAST(" if tries else "CAST(", tree, f" AS {kind})")


def operation(kind: type[Tree], left: Tree, right: Tree) -> Tree:
    return kind(this=left, expression=right)


def bare(tree: Tree) -> Tree:
    while isinstance(tree, exp.Paren):
        tree = tree.this
    return tree


def function_name(tree: Tree) -> str:
    return str(tree.name) if isinstance(tree, exp.Anonymous) else ""


def rewritten(tree: Tree, change: Callable[[Tree], Tree | None]) -> Tree:
    """A copy in which each outermost part that `change` has something for is replaced by that."""

    def visit(part: Tree) -> Tree:
        return part if (other := change(part)) is None else other

    return tree.transform(visit)


def operands(tree: Tree, connector: type[Tree]) -> Iterator[Tree]:
    """The parts of a chain of AND, or of OR."""
    waiting = [tree]
    while waiting:
        if isinstance(inner := bare(part := waiting.pop()), connector):
            waiting += [inner.expression, inner.this]
        else:
            yield part


class Term:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    @classmethod
    def of(cls, id: str) -> "Term":
        return cls(column(id))

    @classmethod
    def joining(cls, connector: type[Tree], terms: Iterable["Term"]) -> "Term":
        trees = [term.tree.copy() for term in terms]
        while len(trees) > 1:  # As a balanced tree, since a long chain would be nested too deeply.
            pairs = (trees[at : at + 2] for at in range(0, len(trees), 2))
            trees = [operation(connector, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
        return cls(trees[0])

    @cached_property
    def id(self) -> str | None:
        """If it is just a column."""
        return inner.name if isinstance(inner := bare(self.tree), exp.Column) else None

    @cached_property
    def sql(self) -> str:
        return self.id or text_of(self.tree)

    @cached_property
    def refs(self) -> frozenset[str]:
        return frozenset(each.name for each in self.tree.find_all(exp.Column))

    @cached_property
    def calls(self) -> set[str]:
        return set(map(function_name, self.tree.find_all(exp.Anonymous)))

    @property
    def volatile(self) -> bool:
        return not self.calls.isdisjoint(functions().volatile)

    @property
    def expands(self) -> bool:
        return not self.calls.isdisjoint(functions().expanding)

    def split(self, connector: type[Tree]) -> list["Term"]:
        return list(map(Term, operands(self.tree, connector)))

    def substituted(self, terms: Mapping[str, "Term"]) -> "Term":
        if all(terms[id].id == id for id in self.refs if id in terms):
            return self

        def change(part: Tree) -> Tree | None:
            return (
                terms[part.name].tree.copy() if isinstance(part, exp.Column) and part.name in terms else None
            )

        return Term(rewritten(self.tree, change))

    @cached_property
    def sides(self) -> tuple["Term", "Term"] | None:
        """If it says that two values are equal."""
        inner = bare(self.tree)
        if isinstance(inner, exp.EQ | exp.NullSafeEQ) and not self.volatile:
            return Term(inner.this), Term(inner.expression)
        return None


def equated(conditions: Iterable[Term], left: Iterable[str], right: Iterable[str]) -> list[tuple[Term, Term]]:
    """The pairs of a value from the left columns and one from the right that must be equal."""
    lefts, rights = set(left), set(right)
    return [
        (first, second)
        for condition in conditions
        if condition.sides
        for first, second in (condition.sides, condition.sides[::-1])
        if first.refs and second.refs and first.refs <= lefts and second.refs <= rights
    ]
