"""Dividing rows among folders such as `day=2026-01-05/`, which are named as Hive names them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from ringmr.data.encoding.text import Unwritable, as_text, builtin, utf8
from ringmr.data.formats.rows import columns_of
from ringmr.model.folders import NULL_FOLDER

_NAME_BYTES_MAX = 255  # Of a folder's name, on most file systems.
_SPECIAL = r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]"""
# Readers skip a name that begins like a hidden one, and take these two values for null.
_IN_NAME = re.compile(rf"{_SPECIAL}|\A[._]")
_IN_VALUE = re.compile(rf"{_SPECIAL}|\A_(?={NULL_FOLDER[1:]}\Z)|\A(?i:n(?=ull\Z))")

Row = dict[Any, Any]


def _escaped(special: re.Pattern[str], text: str) -> str:
    return special.sub(lambda found: f"%{ord(found[0]):02X}", text)


def _text_of(name: str, value: Any) -> str:
    if isinstance(value := builtin(value), dict | list | tuple | set | frozenset | bytes):
        raise Unwritable(f"the column {name!r} has the value {value!r:.80}, which cannot name a partition")
    return "" if value is None else str(as_text(value))


@lru_cache(1 << 14)
def _folder(name: str, text: str) -> str:
    folder = f"{_escaped(_IN_NAME, name)}={_escaped(_IN_VALUE, text) or NULL_FOLDER}"
    if len(utf8(folder)) > _NAME_BYTES_MAX:
        raise Unwritable(f"the column {name!r} has a value that is too long to name a folder: {text!r:.80}")
    return f"{folder}/"


def folders_of(name: str, values: list[Any]) -> list[str]:
    if set(map(type, values)) <= {str, int, type(None)}:  # Of these, equal values have equal text.
        known = {value: _folder(name, _text_of(name, value)) for value in set(values)}
        return list(map(known.__getitem__, values))
    return [_folder(name, _text_of(name, value)) for value in values]


def as_rows(keys: list[Any], values: list[Any]) -> list[Row]:
    """New dicts, with the fields that a table would have as columns. A key of None is none."""
    if set(map(type, values)) == {dict} and keys.count(None) == len(keys):
        return list(map(dict, values))
    columns = columns_of(keys, values)
    return [{name: column[at] for name, column in columns.items()} for at in range(len(values))]


def divided_rows(rows: list[Row], names: Sequence[str]) -> dict[str, list[Row]]:
    """By folder. This takes the named fields out of the rows."""
    levels = [folders_of(name, [row.pop(name, None) for row in rows]) for name in names]
    parts: dict[str, list[Row]] = defaultdict(list)
    for folder, row in zip(map("".join, zip(*levels, strict=True)), rows, strict=True):
        parts[folder].append(row)
    return parts


def divided_table(table: Any, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The same for Arrow. Only each column's distinct values become objects."""
    import numpy as np
    import pyarrow as pa

    from ringmr.data.formats.values import form_in, values_of

    folders, groups = [""], np.zeros(len(table), np.int64)
    for name in names:
        own, codes = folders_of(name, [None]), np.zeros(len(table), np.int64)
        if name in table.schema.names and table[name].null_count < len(table):
            column = table[name].combine_chunks()
            if pa.types.is_nested(column.type):
                raise Unwritable(
                    f"the column {name!r} has the type {column.type}, which cannot name a partition"
                )
            plain = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            coded = getattr(plain, "storage", plain).dictionary_encode("encode")
            distinct = values_of(coded.dictionary.cast(plain.type), form_in(table.field(name)), exact=True)
            # Two values may have one folder, and their rows must stay in order.
            unique, merged = np.unique(np.array(folders_of(name, distinct), object), return_inverse=True)
            own, codes = list(unique), merged[np.from_dlpack(coded.indices).astype(np.intp)]
        present, groups = np.unique(groups * len(own) + codes, return_inverse=True)
        folders = [folders[each // len(own)] + own[each % len(own)] for each in present.tolist()]
    rest = table.drop_columns([name for name in names if name in table.schema.names])
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups).tolist()
    if len(folders) > 1 and rest.num_columns:
        rest = rest.take(pa.Array.from_buffers(pa.int64(), len(order), [None, pa.py_buffer(order)]))
    start = 0
    for folder, count in zip(folders, counts, strict=True):
        yield folder, rest.slice(start, count)
        start += count
