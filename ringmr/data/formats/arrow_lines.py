"""Arrow tables as JSON Lines and CSV, by Arrow's own kernels.

The rules are those of `value_lines` and `csv_rows`. A value that no kernel here spells as they do, such as
NaN or a list, is handed to them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.encoding.text import exact_json, value_lines
from ringmr.data.formats.values import form_in, values_of
from ringmr.data.formats.writing import csv_cell
from ringmr.model.sql import Form

_TEXT = pa.large_string()
_JSON_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}


def _joined(*parts: Any, between: str = "") -> pa.Array:
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, between)]
    return pc.binary_join_element_wise(*texts)


def _spelled(column: pa.Array, as_json: bool) -> tuple[pa.Array, str | None] | None:
    """The column as text, with a pattern for those of the texts that may be wrong."""
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(_TEXT), None
    if pa.types.is_float64(kind):
        return pc.replace_substring_regex(column.cast(_TEXT), r"^-?\d+$", r"\0.0"), r"[a-z]|^-?0\.0000"
    if pa.types.is_decimal(kind):
        return column.cast(_TEXT), "E"
    if pa.types.is_date32(kind) or kind == pa.timestamp("us"):
        text = pc.replace_substring(column.cast(_TEXT), ".000000", "")
        text = _joined('"', pc.replace_substring(text, " ", "T"), '"') if as_json else text
        return text, r'^"?([-<]|0000|\d{5})'
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        return None
    text = column.cast(_TEXT)
    if not as_json:
        return text, None
    for character, escape in _JSON_ESCAPES.items():
        text = pc.replace_substring(text, character, escape)
    return _joined('"', text, '"'), r"[\x00-\x1f]"


def _texts(table: pa.Table, name: str, as_json: bool, by_rule: Callable[[list[Any]], list[Any]]) -> pa.Array:
    column, form = table[name].combine_chunks(), form_in(table.field(name))
    if form not in (Form(), Form("hugeint")) or not (spelled := _spelled(column, as_json)):
        return pa.array(by_rule(values_of(column, form, exact=True)), _TEXT)
    text, doubtful = spelled
    if doubtful and pc.any(mask := pc.match_substring_regex(text, doubtful).fill_null(False)).as_py():
        exact = by_rule(values_of(column.filter(mask), form, exact=True))
        return pc.replace_with_mask(text, mask, pa.array(exact, _TEXT))
    return text


def _content(lines: pa.Array) -> bytes:
    """The kernel that made them has put them end to end."""
    return bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _json_values(values: list[Any]) -> list[bytes]:
    return value_lines(values, as_json=True).split(b"\n")[:-1]


def json_lines_of(table: pa.Table) -> bytes:
    if not (len(table) and table.num_columns):
        return b"{}\n" * len(table)
    parts: list[Any] = []
    for name in table.schema.names:
        values = _texts(table, name, True, _json_values).fill_null("null")
        parts += [f"{',' if parts else '{'}{exact_json(name).decode()}:", values]
    return _content(_joined(*parts, "}\n"))


def _csv_values(values: list[Any]) -> list[str | None]:
    return [None if value is None else str(csv_cell(value)) for value in values]


def csv_rows_of(table: pa.Table, names: list[str], delimiter: str) -> bytes:
    if not (len(table) and names):
        return b""
    cells, texts_of = [], partial(_texts, table, as_json=False, by_rule=_csv_values)
    for name in names:
        text = (texts_of(name) if name in table.schema.names else pa.nulls(len(table), _TEXT)).fill_null("")
        if pc.any(mask := pc.match_substring_regex(text, f'[{delimiter}"\r\n]')).as_py():
            text = pc.if_else(mask, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)
        cells.append(text)
    space = " " if delimiter == "\t" else " \t"
    blank = f"^([{space}]*)((?:{delimiter}[{space}]*)*)$"  # Readers would skip such a row.
    return _content(
        _joined(pc.replace_substring_regex(_joined(*cells, between=delimiter), blank, r'"\1"\2'), "\n")
    )
