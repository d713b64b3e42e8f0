"""Which of the files in a folder or a glob are data. Local paths and URLs follow the same rules."""

import posixpath
import re
from fnmatch import fnmatchcase
from functools import lru_cache

from ringmr.errors import BadInput

_ALTERNATIVES_MAX = 10_000  # Of one glob. More are refused.
_INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")

# What Hadoop, Spark, Databricks, EMR, Office and desktops leave beside data.
_MARKER = re.compile(
    r"""
    _[A-Z_]+ | _(?i:success|temporary|logs|(common_|spark_)?metadata|manifest)(\..*)?
    | _(committed|started)_\w+ | .*_\$folder\$ | .*\._COPYING_ | ~\$.* | (?i:thumbs\.db|desktop\.ini)
    """,
    re.VERBOSE,
)


def has_magic(pattern: str) -> bool:
    return re.search(r"[*?[{]", pattern) is not None


@lru_cache(maxsize=16)
def alternatives(pattern: str) -> tuple[str, ...]:
    """Itself, since a name may have braces, and then the globs that `{a,b}` stands for, as in Hadoop."""
    found, pending = {pattern: None}, {pattern: None}
    while pending:
        if braces := _INNERMOST_BRACES.search(each := pending.popitem()[0]):
            choices = reversed(braces[1].split(","))
            pending |= {each[: braces.start()] + choice + each[braces.end() :]: None for choice in choices}
        else:
            found[each] = None
        if len(found) + len(pending) > _ALTERNATIVES_MAX:
            raise BadInput(f"the braces in {pattern!r:.200} give over {_ALTERNATIVES_MAX:,} alternatives")
    return tuple(found)


def is_marker(name: str) -> bool:
    return _MARKER.fullmatch(name) is not None


def is_hidden(name: str, is_folder: bool) -> bool:
    """A folder such as `_day=1` holds a column, and a file such as `__init__.py` is somebody's data."""
    if name.startswith("."):
        return name not in (".", "..")  # These are ordinary parts of an object's key.
    return is_marker(name) or (is_folder and name.startswith("_") and "=" not in name)


def is_listed(path: str, pattern: str, is_folder: bool = False) -> bool:
    """Both are below the root. A hidden name counts if the pattern asks for it, as `_logs` and `.*` do."""
    names, asked = path.split("/"), [name for each in alternatives(pattern) for name in each.split("/")]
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
