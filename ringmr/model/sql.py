"""A query as a client sends it, and what a node answers."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from ringmr.errors import BadInput
from ringmr.model.folders import Write
from ringmr.model.manifest import Segment
from ringmr.model.reports import Finished
from ringmr.model.submission import Input


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    query: str
    # A value is a scalar, a list, or {"type": "DATE", "value": "2024-05-01"}.
    params: list[Any] | dict[str, Any] = []
    tables: dict[str, Input] = {}  # Further names, for this query only.
    write: Write | None = None  # A folder for the result.
    reuse: bool = False  # As in a Submission, as is the next.
    resumes: Segment | None = None


class Accepted(Struct, frozen=True):
    id: str  # Of the job.
    columns: list[str] | None  # None while the tables' columns are unknown. The job's status then gets them.
    out: str | None = None  # The dataset that CREATE TABLE makes, or the folder.
    finished: Finished | UnsetType = UNSET  # Only if the request prefers that.


class Form(Struct, frozen=True, array_like=True):
    """What the values of a result's column are, where their Arrow type does not tell."""

    kind: str = ""  # hugeint, uhugeint, uuid, timetz, variant or geometry; tuple for an ARRAY too.
    parts: list["Form"] = []  # Of a list's items, a map's keys and values, or a struct's fields.

    def part(self, at: int) -> "Form":
        return self.parts[at] if self.parts else Form()


def no_table(name: str, advice: str) -> BadInput:
    return BadInput(f"there is no table {name!r:.200}; {advice}")


def folded(name: str) -> bytes:
    """DuckDB's names are the same in either case, but only of ASCII letters."""
    return name.encode(errors="surrogatepass").lower()


def unique_names(names: Iterable[str]) -> list[str]:
    """As DuckDB renames columns for a table: a, a_1, a_2."""
    taken: dict[bytes, str] = {}
    repeats: dict[str, int] = {}
    for name in names:
        unique = name
        while folded(unique) in taken:
            repeats[name] = repeats.get(name, 0) + 1
            unique = f"{name}_{repeats[name]}"
        taken[folded(unique)] = unique
    return list(taken.values())
