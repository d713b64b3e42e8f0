"""The versions of the installed packages behind a module, found without importing it."""

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from importlib import metadata

_NAME = re.compile(r"[\w.-]+")
_METADATA = ".dist-info", ".egg-info"

Inventory = frozenset[tuple[str, int]]
_Folders = tuple[tuple[str, int], ...]


def _folders() -> _Folders:
    """An install changes its folder's time, so a process that lives long sees it."""
    return tuple((each, os.stat(each).st_mtime_ns) for each in sys.path if os.path.isdir(each))


def inventory() -> Inventory:
    """The name and time of each package's metadata. It changes with an install, and not with other files."""
    return _inventory(_folders())


@lru_cache(1)
def _inventory(folders: _Folders) -> Inventory:
    found = set()
    for folder, _ in folders:
        # A folder may be unreadable, or pip may be at work in it. Its time then changes again.
        with suppress(OSError), os.scandir(folder) as entries:
            found |= {(e.name, e.stat().st_mtime_ns) for e in entries if e.name.endswith(_METADATA)}
    return frozenset(found)


def versions_behind(module: str) -> dict[str, str]:
    """By name: those of the packages that provide the top-level module, and of all that they require."""
    return _versions_behind(module, _folders())


@lru_cache(256)
def _versions_behind(module: str, folders: _Folders) -> dict[str, str]:
    pending = _installed(module) or _providers(module)
    versions: dict[str, str] = {}
    while pending:
        fields = pending.pop().metadata
        if (name := fields["Name"].lower()) not in versions:
            versions[name] = fields["Version"]
            for requirement in fields.get_all("Requires-Dist", []):
                if "extra ==" not in requirement and (required := _NAME.match(requirement)):
                    pending += _installed(required[0])
    return versions


def _installed(name: str) -> list[metadata.Distribution]:
    """The first on the search path, as an import takes it."""
    return list(metadata.distributions(name=name))[:1]


def _providers(module: str) -> list[metadata.Distribution]:
    """`packages_distributions` would do, but it takes ten times as long."""
    marks = f"\n{module}/", f"\n{module}."
    listings = ((each, f"\n{each.read_text('RECORD')}") for each in metadata.distributions())
    return [each for each, listing in listings if any(mark in listing for mark in marks)]
