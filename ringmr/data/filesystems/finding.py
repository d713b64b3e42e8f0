"""Finding the files that a user means, and the name of each."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from urllib.parse import unquote

from ringmr.data.filesystems import listing
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.local import STDIN, find_local
from ringmr.errors import BadInput, TooLarge
from ringmr.urls import is_url, shown

FILES_MAX = 500_000  # In one dataset.

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find(paths: Paths) -> list[SourceFile]:
    """The files in or under `paths`, named from the deepest folder that holds them all."""
    patterns = [os.fspath(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    patterns = listing.without_markers(list(map(_as_path, patterns)))
    found: list[SourceFile] = []
    for kind, run in groupby(patterns, lambda each: "url" if is_url(each) else each == "-"):
        if kind == "url":
            from ringmr.data.filesystems.remote import find_urls

            found += find_urls(list(run))
        elif kind:
            found.append(STDIN)
        else:
            found += find_local(list(run))
    if not found:
        raise BadInput(f"there are no files in {', '.join(map(shown, patterns)) or 'an empty list'}")
    if len(found) > FILES_MAX:
        raise TooLarge(f"a dataset holds at most {FILES_MAX:,} files, not {len(found):,}")
    if len({source.path for source in found}) < len(found):
        twice = Counter(source.path for source in found).most_common(1)[0][0]
        raise BadInput(f"two inputs would both be named {twice!r}; store them as separate datasets")
    return found


def _as_path(pattern: str) -> str:
    url = re.match(r"file://[^/]*", pattern, re.IGNORECASE)
    return unquote(pattern[url.end() :]) if url else pattern
