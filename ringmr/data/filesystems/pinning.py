"""Listing the files that a user means, each with its name and its version."""

from collections import Counter
from itertools import groupby

from msgspec.structs import replace

from ringmr.data.filesystems import listing
from ringmr.data.filesystems.local import list_local
from ringmr.errors import BadInput, NoSuchFile
from ringmr.model.files import Access, FileInfo, Listing
from ringmr.urls import is_url, shown

STDIN = FileInfo("stdin", 0, "", "-", has_ranges=False)


def list_files(paths: list[str], access: Access, *, pin_http: bool = True) -> Listing:
    """The files in or under `paths`, as `access_for` gives those, named from the deepest folder that holds
    them all. Without `pin_http`, a web server is asked nothing, and its file is whatever it sends later.

    Raises NoSuchFile, AccessDenied or, within about two seconds, Unreachable.
    """
    paths = listing.without_markers(paths)
    runs: list[Listing] = []
    for kind, run in groupby(paths, lambda each: "url" if is_url(each) else each == "-"):
        if kind == "url":
            from ringmr.data.filesystems.url_listing import list_urls

            runs.append(list_urls(list(run), access, pin_http))
        else:
            runs.append(Listing("", [STDIN]) if kind else list_local(list(run)))
    files = runs[0].files if runs else []
    files += [replace(info, location=info.location_in(run.root)) for run in runs[1:] for info in run.files]
    if not files:
        raise NoSuchFile(f"there are no files in {', '.join(map(shown, paths)) or 'an empty list'}")
    if len({info.path for info in files}) < len(files):
        twice = Counter(info.path for info in files).most_common(1)[0][0]
        raise BadInput(f"two inputs would both be named {twice!r}; store them as separate datasets")
    return Listing(runs[0].root, files)
