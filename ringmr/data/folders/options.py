"""What may be asked of an output folder. The client checks it, and so does the node."""

import posixpath
from typing import get_args

from msgspec.structs import replace

from ringmr.data.filesystems.compression import COMPRESSIONS
from ringmr.errors import BadInput
from ringmr.model.folders import FolderMode, Write
from ringmr.urls import is_url, shown, user_of

EXTENSIONS = {"parquet": ".parquet", "jsonl": ".jsonl", "csv": ".csv", "tsv": ".tsv", "text": ".txt"}
_FORMATS = {name: name for name in EXTENSIONS} | {"json": "jsonl", "ndjson": "jsonl", "txt": "text"}
_CODECS = {name: name for name in ("snappy", "zstd", "gzip", "lz4", "brotli", "none")} | {
    "gz": "gzip",
    "zst": "zstd",
    "uncompressed": "none",
}
_COMPRESSORS = {name[1:]: usual for name, usual in COMPRESSIONS.items()} | {"brotli": ".br", "none": ""}


def checked_write(write: Write) -> Write:
    """With one spelling of the path, and a format."""
    path = _checked_path(write.path)
    format = write.format or _FORMATS.get(posixpath.splitext(path)[1][1:].lower(), "parquet")
    if format.lower() not in _FORMATS:
        raise BadInput(f"a folder cannot have the format {format!r:.40}; choose from {' '.join(EXTENSIONS)}")
    if write.mode not in (modes := get_args(FolderMode)):
        raise BadInput(f"there is no mode {write.mode!r:.40}; choose from {' '.join(modes)}")
    names = write.partition_by
    if not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise BadInput(f"`partition_by` names each column once, not {names!r:.200}")
    if write.mode == "replace_partitions" and not names:
        raise BadInput("the mode replace_partitions needs `partition_by`")
    compression_for(format := _FORMATS[format.lower()], write.compression)
    return replace(write, path=path, format=format)


def compression_for(format: str, asked: str | None) -> str:
    """Parquet's codec, or else the extension that compression adds."""
    known, usual = (_CODECS, "snappy") if format == "parquet" else (_COMPRESSORS, "none")
    if (name := str(asked or usual).lower().removeprefix(".")) not in known:
        raise BadInput(f"{format} cannot be compressed with {asked!r:.40}; choose from {' '.join(known)}")
    return known[name]


def _checked_path(path: str) -> str:
    if "\0" in path:
        raise BadInput("a folder's path cannot hold a NUL")
    if not is_url(path):
        if not posixpath.isabs(path):
            raise BadInput(f"a folder is an absolute path or an s3:// URL, not {path!r:.200}")
        return path
    scheme, _, rest = path.partition("://")
    if scheme.lower() not in ("s3", "s3a"):
        raise BadInput(f"a folder can be written on a disk or at an s3:// URL, not at {shown(path)}")
    if user_of(path) is not None:
        raise BadInput(f"give the credentials for {shown(path)} in `storage_options`, not in the URL")
    bucket, _, prefix = rest.rstrip("/").partition("/")
    if not (bucket and prefix):
        raise BadInput(f"{shown(path)} is a bucket's root; name a folder in it, as in s3://BUCKET/out/")
    return f"s3://{bucket}/{prefix}"
