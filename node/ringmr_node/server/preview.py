"""The first records of some blocks as a table of short texts, so that a browser rounds and parses nothing."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from ringmr.data.encoding.text import text_field
from ringmr.data.formats.block_reader import Reader
from ringmr.data.formats.export import keyed
from ringmr_node.web.calls import refusing_bad_data
from ringmr_node.worker.protocol import WorkerCall

ROWS = 50
CELL_LENGTH_MAX = 300  # A longer text is cut.
_COLUMNS_MAX = 100  # Records with more fields are shown whole, in one column.


class PreviewTable(Struct, frozen=True):
    columns: list[str]
    rows: list[list[str | None]]  # None is a null, and no text.


def cell(value: Any) -> str:
    text = value if isinstance(value, str) else text_field(value)
    shown = text[:CELL_LENGTH_MAX].encode(errors="backslashreplace").decode()
    return f"{shown}…" if len(text) > CELL_LENGTH_MAX else shown


def _first_pairs(block: bytes) -> Iterator[tuple[Any, Any]]:
    """A record that cannot be read stands there as its text."""
    for batch in Reader().read(block, stop=ROWS):
        yield from (
            [(batch.path, batch.bad.record)] if batch.bad else zip(keyed(batch), batch.values, strict=False)
        )


def _by_field(values: list[Any]) -> tuple[list[Any], Iterable[list[Any]]]:
    if all(isinstance(value, dict) for value in values):
        fields = list(islice(dict.fromkeys(chain(*values)), _COLUMNS_MAX + 1))
        if 0 < len(fields) <= _COLUMNS_MAX:
            return fields, ([value.get(field, "") for field in fields] for value in values)
    return ["value"], ([value] for value in values)


class Tabulate(WorkerCall[PreviewTable], frozen=True):
    blocks: list[bytes]
    with_keys: bool  # Those of a file's records only name the file.

    @refusing_bad_data()
    def run(self) -> PreviewTable:
        pairs = list(islice(chain.from_iterable(map(_first_pairs, self.blocks)), ROWS))
        columns, rows = _by_field([value for _, value in pairs])
        if self.with_keys and any(key is not None for key, _ in pairs):
            columns = ["key", *columns]
            rows = [[key, *row] for (key, _), row in zip(pairs, rows, strict=True)]
        cells = [[None if value is None else cell(value) for value in row] for row in rows]
        return PreviewTable(list(map(cell, columns)), cells)
