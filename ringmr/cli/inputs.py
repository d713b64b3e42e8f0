"""What the INPUT arguments of a command stand for."""

from pathlib import Path
from typing import TYPE_CHECKING

from ringmr.errors import BadInput

if TYPE_CHECKING:
    from ringmr.client.sync.ring import Ring


def is_named(given: str) -> bool:
    return given.startswith(("dataset:", "job:", "range:", "bucket:"))


def resolve_input(ring: "Ring", given: str) -> str | Path:
    """A bare word is a path or a dataset, whichever exists."""
    from ringmr.data.filesystems.local import matches
    from ringmr.model.dataset_files import readings
    from ringmr.registry import configured_urls
    from ringmr.urls import is_url

    if given == "-":
        return Path(given)
    if is_url(given) or is_named(given):
        return given
    is_path = bool(matches(given))
    is_dataset = any(ring.has(name) for name, _ in readings(given))
    if is_path and is_dataset:
        raise BadInput(f"{given!r} is both a path and a dataset; write ./{given} or dataset:{given}")
    if not (is_path or is_dataset):
        hint = "" if configured_urls() else "; for a dataset, start its ring with `ringmr up`"
        raise BadInput(f"there is no file, folder or dataset that matches {given!r}{hint}")
    return Path(given) if is_path else f"dataset:{given}"
