"""Files that are read where they lie: which they are, in which version, and how to get at them."""

from collections.abc import Iterator

from msgspec import Struct


class FileInfo(Struct, frozen=True, array_like=True, gc=False):
    path: str  # Below the listing's root: the key that a mapper sees.
    size: int
    version: str  # An ETag or a time of change, or the inode and that time. Empty if there is none.
    location: str = ""  # If it is not the root and the path. It never holds a secret.
    # Without ranges a file cannot be split, and a size of 0 may mean that the size is unknown.
    has_ranges: bool = True
    notes: bytes = b""  # What a table's log says of it: its partition and its deleted rows.
    # A local file's ctime. A copy can restore the version, so nothing is remembered of a file past this.
    status_changed: int = 0

    def location_in(self, root: str) -> str:
        return self.location or f"{root.removesuffix('/')}/{self.path}"


class Listing(Struct, frozen=True):
    root: str  # An absolute folder, or a URL.
    files: list[FileInfo]
    table: bytes = b""  # The columns of the Delta or Iceberg table, if these are the files of its snapshot.


class _Secret(Struct, frozen=True, omit_defaults=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"

    def __rich_repr__(self) -> Iterator[object]:  # type: ignore[override]
        return iter(())


class Credentials(_Secret, frozen=True):
    key: str
    secret: str
    token: str = ""
    is_renewable: bool = False  # They came from the AWS chain, which may have newer ones when they expire.


class Access(_Secret, frozen=True):
    """All that a process needs to reach some URLs. It is stored only sealed."""

    endpoint: str = ""  # Of S3. Empty for Amazon's.
    region: str = ""
    anon: bool = False
    credentials: Credentials | None = None
    profile: str = ""
    addressing_style: str = ""  # "path" or "virtual".
    requester_pays: bool = False
    verify: bool = True  # The server's certificate,
    ca_file: str = ""  # against these authorities. A client sends them as `ca_pem`.
    ca_pem: str = ""
    is_resolved: bool = False  # Until it is, each process fills the gaps from its own AWS settings.
    urls: dict[str, str] = {}  # Those with a password or a query, by what is shown of them.
    headers: dict[str, str] = {}  # For HTTP.
    fsspec_options: bytes = b""  # As msgpack, for other schemes.
