"""Files behind URLs: HTTP by urllib, and s3:// and others by fsspec."""

import hashlib
import posixpath
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from glob import has_magic
from http.client import HTTPException
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

from ringmr.data.filesystems import listing
from ringmr.data.filesystems.files import SourceFile, file_of
from ringmr.errors import BadInput, RingError
from ringmr.extras import require
from ringmr.urls import gives_away, shown, user_of

_STALL_SECONDS = 60  # A server that sends nothing for so long is given up.
_STEP_BYTES = 1 << 20
_SECRET_PARAMETER = re.compile(r"sig|token|key|auth|secret|pass|credential", re.IGNORECASE)
_PLAIN_NAMES = {".": "%2E", "..": "%2E%2E"}  # Object stores allow these in a key.


@contextmanager
def reaching(url: str, verb: str = "read") -> Iterator[None]:
    """Each storage library has errors of its own."""
    try:
        yield
    except RingError:
        raise
    except Exception as error:
        cause = type(error).__name__
        if isinstance(error, HTTPError):
            cause = f"HTTP status {error.code}"
        elif not gives_away(url, str(error)):
            cause += f": {error}"
        raise BadInput(f"cannot {verb} {shown(url)}: {cause}") from None


def file_system(url: str) -> tuple[Any, str]:
    scheme, _, path = url.partition("://")
    fsspec = require("fsspec", f"{scheme.lower()}://")
    is_s3 = scheme.lower() in ("s3", "s3a")
    if is_s3:
        require("s3fs", "s3://")
        if user_of(url) is not None:
            raise BadInput(f"give the credentials for {shown(url)} in the AWS_* variables, not in the URL")
    with reaching(url):
        # fsspec would take the :: in a key for a chain of URLs.
        system, path = (fsspec.filesystem("s3"), path) if is_s3 else fsspec.core.url_to_fs(url)
        system.invalidate_cache()  # Or a long-lived client would miss newer files.
        return system, path.rstrip("/")


def find_urls(urls: list[str]) -> list[SourceFile]:
    """Named from the deepest folder that holds them all."""
    roots: list[str] = []
    found: dict[str, SourceFile] = {}
    checked: set[str] = set()
    for url in urls:
        with reaching(url):
            is_http = url.lower().startswith(("http://", "https://"))
            root, sources = _page(url) if is_http else _objects(url, len(urls) == 1, checked)
        roots.append(root)
        for source in sources:
            first = found.setdefault(source.place, source)
            if first.origin != source.origin or (first is not source and is_http and "?" in url):
                raise BadInput(f"two URLs would both be named {source.place!r}; store them separately")
    prefix = len(posixpath.join(posixpath.commonpath(roots), ""))
    return [source._replace(path=source.place[prefix:]) for source in found.values()]


def _plain(path: str) -> str:
    return "/".join(_PLAIN_NAMES.get(name, name) for name in path.split("/") if name)


def _page(url: str) -> tuple[str, list[SourceFile]]:
    """The URL's folder, and its file."""
    parts = urlsplit(_without_user(url))
    place = _plain(f"{parts.netloc}/{unquote(parts.path).strip('/') or 'index'}")
    origin = f"http://{parts.netloc}{parts.path}"
    # A signature differs each time for one file. Any other query may choose the file, and hold a secret too.
    if parts.query and not any(_SECRET_PARAMETER.search(name) for name, _ in parse_qsl(parts.query)):
        origin += f"?{hashlib.sha256(parts.query.encode()).hexdigest()[:12]}"
    source = SourceFile("", 0, partial(_opened, _download, url), is_stream=True, place=place, origin=origin)
    return posixpath.dirname(place), [source]


def _without_user(url: str) -> str:
    user = user_of(url)
    return url if user is None else url.replace(f"{user}@", "", 1)


def _objects(url: str, is_alone: bool, checked: set[str]) -> tuple[str, list[SourceFile]]:
    """The folder that the URL starts from, and its files. A name that exists is never taken for a glob."""
    system, pattern = file_system(url)
    root = pattern
    while has_magic(root) and not system.exists(root):
        root = posixpath.dirname(root)
    rest = pattern[len(root) :].lstrip("/")
    sizes = _matching(system, root, rest) if rest else _sizes_under(system, root)
    if not sizes:
        raise BadInput(f"no file matches {shown(url)!r}")
    is_named = root in sizes
    if is_named:
        root, rest = posixpath.split(root)
    files = [
        path
        for path in sorted(sizes)
        if not path.endswith("/") and listing.is_listed(path[len(root) :].lstrip("/"), rest)
    ]
    scheme = url.partition("://")[0].lower().replace("s3a", "s3") + "://"
    if not (is_named and is_alone):
        names_in = partial(_names_in, system) if rest else _listed_names(system, root, sizes)
        listing.refuse_tables(listing.folders_of_table_data(files), names_in, checked, scheme)
    fetch = partial(_opened, _fetch, url, system)
    return _plain(root), [
        SourceFile("", sizes[path], partial(fetch, path), True, place=_plain(path), origin=scheme + path)
        for path in files
    ]


def _sizes_under(system: Any, root: str) -> dict[str, int]:
    """Of the object with that name, or of those in that folder."""
    found = system.find(root, detail=True)
    if any(not path.startswith(root) for path in found):  # s3fs drops the slash that begins a prefix.
        raise OSError("a folder whose name begins with a slash cannot be listed; name its files")
    return {path: each["size"] for path, each in found.items()}


def _matching(system: Any, root: str, pattern: str) -> dict[str, int]:
    escaped = re.sub(r"[*?[]", r"[\g<0>]", root)
    sizes: dict[str, int] = {}
    for path, each in system.glob(f"{escaped}/{pattern}", detail=True).items():
        sizes |= _sizes_under(system, path) if each["type"] == "directory" else {path: each["size"]}
    return sizes


def _names_in(system: Any, folder: str) -> list[str]:
    try:
        paths = system.ls(folder, detail=False) if system.isdir(folder) else []
    except PermissionError:  # A policy may allow one prefix only.
        return []
    return [posixpath.basename(path.rstrip("/")) for path in paths]


def _listed_names(system: Any, root: str, paths: Iterable[str]) -> Callable[[str], list[str]]:
    """As `_names_in`, with no request for a folder below `root`, all of whose `paths` are known."""
    names = defaultdict(list)
    for folder, name in map(posixpath.split, paths):
        names[folder].append(name)
    return lambda folder: names[folder] if folder.startswith(f"{root}/") else _names_in(system, folder)


def _download(url: str) -> Generator[bytes, None, None]:
    with reaching(url):
        request = Request(_without_user(url))
        if user := user_of(url):
            credentials = b64encode(unquote_to_bytes(user if ":" in user else f"{user}:")).decode()
            request.add_unredirected_header("Authorization", f"Basic {credentials}")
        with urlopen(request, timeout=_STALL_SECONDS) as reply:
            yield from iter(partial(reply.read, _STEP_BYTES), b"")
        if reply.length:  # http.client ends a short body without a word.
            raise HTTPException(f"the download broke off {reply.length:,} bytes early")


def _fetch(url: str, system: Any, path: str) -> Generator[bytes, None, None]:
    with reaching(url), system.open(path, "rb", block_size=16 * _STEP_BYTES) as file:
        yield from iter(partial(file.read, _STEP_BYTES), b"")


@contextmanager
def _opened(read: Callable[..., Generator[bytes, None, None]], *arguments: Any) -> Iterator[IO[bytes]]:
    with closing(read(*arguments)) as pieces:
        yield file_of(pieces)
