"""Tables for people to read, as text and as HTML. Whatever is in a cell stays text."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from ringmr.errors import BadInput
from ringmr.operators.flow.summary import cells_of

CELL_LENGTH = 60
SHOWN_ROWS = 20
_NO_MATH = "tex2jax_ignore mathjax_ignore"  # Or Jupyter would typeset what lies between two dollar signs.


def printable(text: str) -> str:
    """With line ends and a terminal's control codes spelt out."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _cell(value: Any, length: int | None) -> str:
    text = printable(str(value)[: length and length + 1])
    return text if length is None or len(text) <= length else f"{text[: length - 1]}…"


class Grid(NamedTuple):
    header: Sequence[Any]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, elements: Iterable[Any]) -> "Grid":
        rows = list(map(cells_of, elements))
        names = list(dict.fromkeys(name for row in rows for name in row))
        return cls(names, [[row.get(name, "") for name in names] for row in rows])

    def text(self, length: int | None = CELL_LENGTH) -> str:
        from rich.cells import cell_len, set_cell_size

        if length is not None and (type(length) is not int or length < 1):
            raise BadInput(f"`width` is a whole number, 1 or more, or None, not {length!r:.40}")
        header, *rows = ([_cell(value, length) for value in row] for row in [self.header, *self.rows])
        widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
        table = [header, ["-" * width for width in widths], *rows] if header else []
        lines = ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in table]
        return "\n".join(lines if rows else [*lines, "(no rows)"])

    def html(self) -> str:
        def row(tag: str, values: Sequence[Any]) -> str:
            cells = (f"<{tag}>{escape(_cell(value, CELL_LENGTH))}</{tag}>" for value in values)
            return f"<tr>{''.join(cells)}</tr>"

        rows = "".join(row("td", values) for values in self.rows)
        return (
            f'<table class="{_NO_MATH}"><thead>{row("th", self.header)}</thead><tbody>{rows}</tbody></table>'
        )


def card(title: str, facts: Mapping[str, Any]) -> str:
    """An object as HTML. Facts that are empty are left out."""
    lines = [
        f"{escape(name)}: <code>{escape(printable(str(fact)))}</code>" for name, fact in facts.items() if fact
    ]
    return f'<div class="{_NO_MATH}">{"<br>".join([f"<b>{escape(title)}</b>", *lines])}</div>'


class Description(dict[Any, dict[str, Any]]):
    """For each column, its `count`, `nulls`, `mean`, `std`, `min` and `max`."""

    def _grid(self) -> Grid:
        def shown(figure: Any) -> Any:
            return "" if figure is None else f"{figure:.6g}" if isinstance(figure, float) else figure

        return Grid.of(
            {"column": name} | {kind: shown(figure) for kind, figure in figures.items()}
            for name, figures in self.items()
        )

    def __repr__(self) -> str:
        return self._grid().text()

    def _repr_html_(self) -> str:
        return self._grid().html()
