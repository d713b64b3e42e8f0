"""Writing a dataset or a job's result into files, here or behind a URL."""

import codecs
import posixpath
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby

from ringmr.data.encoding.blocks import NO_LINE
from ringmr.data.filesystems.destinations import Destination
from ringmr.data.filesystems.files import is_plain_path
from ringmr.data.formats.json_rows import JSON_ROWS, as_lines
from ringmr.data.formats.lines import FROM_DOCUMENT
from ringmr.data.formats.options import extension_of, format_of
from ringmr.data.formats.writing import OUTPUTS, Part, check_output, parts_of, write
from ringmr.errors import BadInput
from ringmr.model.manifest import Manifest, StoredFile

# Text under such a name would pass for a file of that format.
_FOREIGN = (
    *(
        ".xlsx",
        ".xls",
        ".ods",
        ".avro",
        ".orc",
        ".feather",
        ".warc",
        ".h5",
        ".npy",
        ".npz",
        ".pkl",
        ".pickle",
    ),
    *(".sqlite", ".db", ".duckdb", ".zip", ".tar", ".tgz", ".7z", ".lzo"),
)


def check_format(to: Destination, format: str | None) -> None:
    if format is not None:
        check_output(format)
    elif not to.is_folder() and (extension := extension_of(to.path)) in _FOREIGN:
        raise BadInput(f"ringmr does not write {extension} files; choose from {' '.join(OUTPUTS)}")


def save(manifest: Manifest, name: str, to: Destination, format: str | None, blocks: Iterable[bytes]) -> None:
    """The files that were put or, if `format` or the extension asks for another, one file in that."""
    named = format_of(to.path)
    # Text may be CSV or JSON already, under a name that did not say so.
    has_records = not manifest.formats <= {"text", "file"} and named != "text" and not to.is_folder()
    is_same = len(manifest.files) == 1 and (
        (manifest.format == named and named in OUTPUTS) or {manifest.format, named} == {"jsonl", "json"}
    )
    with to.writing():
        if manifest.files and format is None and (is_same or not has_records):
            return _restore(manifest, to, parts_of(blocks))
        check_format(to, format)
        format = check_output(format or named)
        name = name if format == "text" else f"{name}.{format}"
        target = posixpath.join(to.path, name) if to.is_folder() else to.path
        to.check(target)
        with to.open(target) as file:
            write(parts_of(blocks), file, format, manifest.schema if manifest.has_schema else None)


def _with_owners(files: list[StoredFile], parts: Iterator[Part]) -> Iterator[tuple[str, Part]]:
    """Each part with its file's path. Those of a job's output do not bear it, so their place tells."""
    ends, position = list(accumulate(file.records for file in files)), 0
    paths = {file.path for file in files if not file.is_output}
    for part in parts:
        span = part[1]
        if span.records and (file := files[min(bisect_right(ends, position), len(files) - 1)]).is_output:
            yield file.path, part
        elif span.records or span.path in paths:
            yield span.path, part
        position += span.records


def _file_of(owned: tuple[str, Part]) -> tuple[str, str, bool]:
    path, (encoding, span, _) = owned
    if encoding == "arrow" and span.line == NO_LINE:  # A Python job's output may have both encodings.
        encoding = "pairs"
    return path, encoding, (as_lines(span)[0] if encoding == JSON_ROWS else span).notes == FROM_DOCUMENT


def _extension(file: StoredFile, manifest: Manifest) -> str:
    """That a job's output gets, or a file in a format that is only read, so the folder can be read again."""
    if not file.is_output:
        return ".parquet" if file.format in ("orc", "avro", "warc") else ""
    return ".parquet" if file.format == "arrow" else ".txt" if "text" in manifest.formats else ".jsonl"


def _restore(manifest: Manifest, to: Destination, parts: Iterator[Part]) -> None:
    is_single = len(manifest.files) == 1 and not to.is_folder()
    unwritten = {}
    for stored in manifest.files:
        if not is_plain_path(stored.path):
            raise BadInput(f"the dataset has a file {stored.path!r}, which would land outside the folder")
        unwritten[stored.path] = (
            to.path if is_single else posixpath.join(to.path, stored.path + _extension(stored, manifest)),
            stored.encoding,
        )
        to.check(unwritten[stored.path][0])
    for (path, encoding, is_document), owned in groupby(_with_owners(manifest.files, parts), _file_of):
        own = (part for _, part in owned)
        target, text_encoding = unwritten.pop(path)
        with to.open(target, may_compress=encoding != "file") as file:
            if encoding == "pairs":
                write(own, file, "text" if "text" in manifest.formats else "jsonl")
                continue
            if encoding == "arrow" or is_document:
                table_format = "arrow" if format_of(target) == "arrow" else "parquet"
                write(own, file, table_format if encoding == "arrow" else "json")
                continue
            encode = codecs.getincrementalencoder(text_encoding)().encode
            for _, _, content in own:
                file.write(content if text_encoding == "utf-8" else encode(str(content, "utf-8")))
    for target, _ in unwritten.values():  # An empty file has no span.
        with to.open(target):
            pass
