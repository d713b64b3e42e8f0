"""Telling a table's folder from a folder of loose files. Only a table's log says which files are current."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from ringmr.errors import BadInput

_TABLE_DATA = re.compile(r".*\.(parquet|orc|avro)|[^.]*", re.IGNORECASE)  # Trino writes no extension.
# Each table format's folder of metadata, and a name that is found there.
_TABLE_LOGS = {
    "_delta_log": ("a Delta", re.compile(r"\d{20}\..*")),
    ".hoodie": ("a Hudi", re.compile(r".*")),
    "metadata": ("an Iceberg", re.compile(r"v?\d+(-.*)?(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text")),
}


def is_log(folder: str) -> bool:
    """Whether it has the name of a table's log."""
    return folder.rpartition("/")[2] in _TABLE_LOGS


def folders_of_table_data(files: Iterable[str]) -> set[str]:
    """The folders of those files that a table format could have written."""
    parts = (file.rpartition("/") for file in files)
    return {folder for folder, _, name in parts if _TABLE_DATA.fullmatch(name)}


def possible_logs(folders: Iterable[str]) -> Iterator[str]:
    """In those folders, and in all above them."""
    seen: set[str] = set()
    for folder in sorted(folders):
        while folder.strip("/") and folder not in seen:
            seen.add(folder)
            yield from (f"{folder}/{log}" for log in _TABLE_LOGS)
            folder = posixpath.dirname(folder)


def refuse_tables(folders: Iterable[str], names_in: Callable[[str], Iterable[str]], scheme: str = "") -> None:
    for log in possible_logs(folders):
        folder, _, name = log.rpartition("/")
        kind, entry = _TABLE_LOGS[name]
        if any(map(entry.fullmatch, names_in(log))):
            advice = "export it as plain Parquet with its own library, and read that"
            if name != ".hoodie":
                advice = "give that folder by itself to read the table"
            raise BadInput(
                f"{scheme}{folder} is {kind} table, whose files include replaced and deleted rows; {advice}"
            )
