"""Which of the files in a folder or a glob are data. Local paths and URLs follow the same rules."""

import posixpath
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from ringmr.errors import BadInput

# What Hadoop, Spark, Databricks, EMR, Office and desktops leave beside data.
_MARKER = re.compile(
    r"""
    _[A-Z_]+ | _(?i:success|temporary|logs|(common_|spark_)?metadata|manifest)(\..*)?
    | _(committed|started)_\w+ | .*_\$folder\$ | .*\._COPYING_ | ~\$.* | (?i:thumbs\.db|desktop\.ini)
    """,
    re.VERBOSE,
)
_TABLE_DATA = re.compile(r".*\.(parquet|orc|avro)|[^.]*", re.IGNORECASE)  # Trino writes no extension.
# Each table format's folder of metadata, and a name that is found there.
_TABLE_LOGS = {
    "_delta_log": ("a Delta", re.compile(r"\d{20}\..*")),
    ".hoodie": ("a Hudi", re.compile(r".*")),
    "metadata": ("an Iceberg", re.compile(r"v?\d+(-.*)?(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text")),
}


def is_marker(name: str) -> bool:
    return _MARKER.fullmatch(name) is not None


def is_hidden(name: str, is_folder: bool) -> bool:
    """A folder such as `_day=1` holds a column, and a file such as `__init__.py` is somebody's data."""
    if name.startswith("."):
        return name not in (".", "..")  # These are ordinary parts of an object's key.
    return is_marker(name) or (is_folder and name.startswith("_") and "=" not in name)


def is_listed(path: str, pattern: str, is_folder: bool = False) -> bool:
    """Both are below the root. A hidden name counts if the pattern asks for it, as `_logs` and `.*` do."""
    names, asked = path.split("/"), pattern.split("/")
    return all(
        not is_hidden(name, is_folder or depth < len(names))
        or name in asked
        or (not is_marker(name) and any(each[:1] == name[0] and fnmatchcase(name, each) for each in asked))
        for depth, name in enumerate(names, 1)
    )


def without_markers(patterns: list[str]) -> list[str]:
    """A shell turns `out/*` into a list that names the markers beside the data."""
    split = [posixpath.split(pattern.rstrip("/")) for pattern in patterns]
    with_data = {folder for folder, name in split if not is_marker(name)}
    return [
        pattern
        for pattern, (folder, name) in zip(patterns, split, strict=True)
        if not (folder in with_data and is_marker(name))
    ]


def folders_of_table_data(files: Iterable[str]) -> set[str]:
    """The folders of those files that a table format could have written."""
    return {folder for folder, name in map(posixpath.split, files) if _TABLE_DATA.fullmatch(name)}


def refuse_tables(
    folders: Iterable[str], names_in: Callable[[str], Iterable[str]], checked: set[str], scheme: str = ""
) -> None:
    """Only a table's log says which of its files are current. `checked` gathers the folders that are none."""
    for folder in sorted(folders):
        while folder.strip("/") and folder not in checked:
            checked.add(folder)
            for log, (kind, entry) in _TABLE_LOGS.items():
                if any(map(entry.fullmatch, names_in(f"{folder}/{log}"))):
                    raise BadInput(
                        f"{scheme}{folder} is {kind} table, whose files include replaced and deleted rows; "
                        "export it as plain Parquet with its own library, and read that"
                    )
            folder = posixpath.dirname(folder)
