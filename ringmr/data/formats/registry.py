"""Every format that files are read in. Uploading and reading in place cut a file by the same functions.

Functions are given by name, so that a process imports only the libraries that its files need.
"""

from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

from ringmr.extras import require


class Format(NamedTuple):
    encoding: str  # Of its spans.
    # Reads a whole file in order. For the encoding "arrow": (Content, Choose) -> tables, at least one.
    # For any other: (Content, SpanPacker, the file's size) -> what the packer yields.
    cut: str
    # For a file that can be read from the middle: (OpenFile, FileRange, Reading) -> the range's Parts, or
    # None if this file must be read whole after all. For "arrow", it takes a Choose too.
    parts: str = ""
    is_divisible: bool = False  # Whether `parts` takes any range of bytes, or else its `step` does.
    step: str = ""  # What planning must do first to read it in place; see the files connector's `steps`.
    may_grow: bool = False  # Whether programs append to such files.
    libraries: tuple[str, ...] = ()
    names: str = ""  # (path, OpenFile, Choose): shows the Choose the file's columns, and reads little else.


def _container(name: str, *libraries: str) -> Format:
    cut, parts, names = (f"containers.cutting:{name}.{each}" for each in ("cut", "parts", "names"))
    return Format("arrow", cut, parts, True, libraries=("pyarrow", *libraries), names=names)


# It has no `cut` of its own, since its types depend on all the files.
_CSV = Format("csv", "", "delimited.ranges:parts", True, step="csv", may_grow=True, libraries=("pyarrow",))
# Its `cut` also takes the listing's table and the file's notes.
_TABLE = Format("arrow", "snapshots.cutting:cut", "snapshots.cutting:parts", True, libraries=("pyarrow",))


FORMATS = {
    "text": Format("text", "lines:cut_lines", "line_ranges:text_parts", is_divisible=True, may_grow=True),
    "jsonl": Format("jsonl", "lines:cut_jsonl", "line_ranges:jsonl_parts", is_divisible=True, may_grow=True),
    "json": Format("jsonl", "lines:cut_json", may_grow=True),
    "csv": _CSV,
    "tsv": _CSV,
    "parquet": Format(
        "arrow",
        "parquet:read_parquet",
        "parquet:parts",
        is_divisible=True,
        libraries=("pyarrow",),
        names="parquet:names",
    ),
    "arrow": _container("arrow"),
    "orc": _container("orc"),
    "avro": _container("avro", "fastavro"),
    "warc": Format("arrow", "containers.warc:cut", libraries=("pyarrow", "warcio")),
    "delta": _TABLE,
    "iceberg": _TABLE,
    "file": Format("file", "whole:cut_whole"),
}


def has_rows(format: str) -> bool:
    """Whether its records can gain columns."""
    return FORMATS[format].encoding not in ("text", "file")


@cache
def function_of(format: str, name: str) -> Any:
    """`name` is the format's `cut`, `parts` or `names`."""
    for library in FORMATS[format].libraries:
        require(library, f"the format {format}")
    return resolve_name(f"{__package__}.{name}")
