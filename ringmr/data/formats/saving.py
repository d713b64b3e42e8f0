"""Writing a dataset or a job's result into files, here or behind a URL."""

import codecs
import os
import posixpath
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO

from ringmr.data.formats.compression import compressing
from ringmr.data.formats.lines import FROM_DOCUMENT
from ringmr.data.formats.options import compression_of, extension_of, format_of
from ringmr.data.formats.sources import is_plain_path, is_url
from ringmr.data.formats.writing import OUTPUTS, Part, check_output, parts_of, write
from ringmr.errors import BadInput, Conflict
from ringmr.model.manifest import Manifest
from ringmr.urls import shown

# Text under such a name would pass for a file of that format.
_FOREIGN = (
    *(".xlsx", ".xls", ".ods", ".avro", ".orc", ".feather", ".h5", ".npy", ".npz", ".pkl", ".pickle"),
    *(".sqlite", ".db", ".duckdb", ".zip", ".tar", ".tgz", ".7z", ".lzo"),
)


class Destination:
    """Files get their names only when all are complete, so a broken download leaves none behind."""

    def __init__(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        self.path = os.path.expanduser(path)
        self._overwrite = overwrite
        self._drafts: dict[str, Path] = {}

    def is_folder(self) -> bool:
        return self.path.endswith("/") or os.path.isdir(self.path)

    def check(self, target: str) -> None:
        if not self._overwrite and self._exists(target):
            raise Conflict(f"{shown(target)} exists; overwrite it, or choose another path")

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
            for target, draft in self._drafts.items():
                self._publish(draft, target)
        except OSError as error:
            raise BadInput(f"cannot write {shown(self.path)}: {error.strerror or error}") from None
        finally:
            for draft in filter(Path.exists, self._drafts.values()):
                draft.unlink()

    @contextmanager
    def open(self, target: str, may_compress: bool = True) -> Iterator[IO[bytes]]:
        self._drafts[target] = draft = self._draft_folder(target) / f".ringmr-{secrets.token_hex(8)}.part"
        compression = may_compress and compression_of(target)
        with (
            open(draft, "xb", opener=partial(os.open, mode=self._mode(target))) as raw,
            compressing(raw, compression) if compression else nullcontext(raw) as file,
        ):
            yield file

    def _exists(self, target: str) -> bool:
        return os.path.lexists(target)

    def _mode(self, target: str) -> int:
        """No more readable than the file that it replaces."""
        return os.stat(target).st_mode & 0o777 if os.path.exists(target) else 0o666

    def _draft_folder(self, target: str) -> Path:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        return Path(target).parent

    def _publish(self, draft: Path, target: str) -> None:
        if Path(target).is_char_device() or Path(target).is_fifo():
            raise BadInput(f"{target} is not a regular file; use `ringmr cat`")
        draft.replace(target)


class RemoteDestination(Destination):
    def _exists(self, target: str) -> bool:
        from ringmr.data.formats.remote import file_system, reaching

        if target.lower().startswith("http"):
            raise BadInput("an http:// URL can be read, but not written")
        system, path = file_system(target)
        with reaching(target, "write"):
            return bool(system.exists(path))

    def _mode(self, target: str) -> int:
        return 0o600  # Its draft is in a folder that all users share.

    def _draft_folder(self, target: str) -> Path:
        return Path(tempfile.gettempdir())

    def _publish(self, draft: Path, target: str) -> None:
        from ringmr.data.formats.remote import file_system, reaching

        system, path = file_system(target)
        with reaching(target, "write"):
            system.put_file(str(draft), path)


def destination(path: str | os.PathLike[str], overwrite: bool) -> Destination:
    return (RemoteDestination if is_url(path) else Destination)(path, overwrite)


def save(manifest: Manifest, name: str, to: Destination, format: str | None, blocks: Iterable[bytes]) -> None:
    """The files that were put or, if `format` or the extension asks for another, one file in that."""
    named = "arrow" if extension_of(to.path) == ".arrow" else format_of(to.path)
    # Text may be CSV or JSON already, under a name that did not say so.
    has_records = not manifest.formats <= {"text", "file"} and named != "text" and not to.is_folder()
    is_same = len(manifest.files) == 1 and (
        manifest.format == named or {manifest.format, named} == {"jsonl", "json"}
    )
    with to.writing():
        if manifest.files and format is None and (is_same or not has_records):
            return _restore(manifest, to, parts_of(blocks))
        if format is None and not to.is_folder() and (extension := extension_of(to.path)) in _FOREIGN:
            raise BadInput(f"ringmr does not write {extension} files; choose from {' '.join(OUTPUTS)}")
        format = check_output(format or named)
        target = (
            posixpath.join(to.path, name + f".{format}" * (format != "text")) if to.is_folder() else to.path
        )
        to.check(target)
        with to.open(target) as file:
            write(parts_of(blocks), file, format, manifest.schema if manifest.has_schema else None)


def _file_of(part: Part) -> tuple[str, str, bool]:
    encoding, span, _ = part
    return span.path, encoding, span.notes == FROM_DOCUMENT


def _restore(manifest: Manifest, to: Destination, parts: Iterator[Part]) -> None:
    is_single = len(manifest.files) == 1 and not to.is_folder()
    unwritten = {}
    for stored in manifest.files:
        if not is_plain_path(stored.path):
            raise BadInput(f"the dataset has a file {stored.path!r}, which would land outside the folder")
        unwritten[stored.path] = (
            to.path if is_single else posixpath.join(to.path, stored.path),
            stored.encoding,
        )
        to.check(unwritten[stored.path][0])
    for (path, encoding, is_document), own in groupby(parts, _file_of):
        target, text_encoding = unwritten.pop(path)
        with to.open(target, may_compress=encoding != "file") as file:
            if encoding == "arrow" or is_document:
                write(own, file, "parquet" if encoding == "arrow" else "json")
                continue
            encode = codecs.getincrementalencoder(text_encoding)().encode
            for _, _, content in own:
                file.write(content if text_encoding == "utf-8" else encode(str(content, "utf-8")))
    for target, _ in unwritten.values():  # An empty file has no span.
        with to.open(target):
            pass
