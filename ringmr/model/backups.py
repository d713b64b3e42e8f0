"""The requests for a backup and for a restore."""

from typing import Any

from msgspec import Struct, field

from ringmr.model.files import Access


class BackupPlace(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    path: str  # Absolute, or s3://BUCKET/PREFIX.
    overwrite: bool = False
    storage_options: dict[str, Any] = field(default_factory=dict)
    access: Access | None = None  # In place of storage options: what they came to on the client.


class BackupRequest(BackupPlace, frozen=True):
    """With `overwrite`, it may replace the backup of another ring."""

    proof: str = ""  # A file that the client made near the folder, and that the nodes must see.


class RestoreRequest(BackupPlace, frozen=True):
    """With `overwrite`, it may replace what the ring has. `names` are NAME or bucket:NAME, or else all."""

    names: list[str] = field(default_factory=list)
