"""The files that a script adds for its tasks. As in Spark, each is copied when it is added."""

import importlib
import os
import posixpath
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

from ringmr.data.filesystems.finding import find
from ringmr.errors import BadInput, NoSuchFile
from ringmr.spark.plan.files import plain_path
from ringmr.urls import is_url, shown


class SideFiles:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="ringmr-spark-")
        self.root = Path(self._folder.name, "files")
        self.root.mkdir()
        self.files: dict[str, str] = {}  # Where each came from, by its name. So is the next.
        self.archives: dict[str, str] = {}
        self.packages: list[Path] = []  # Folders to import from.

    def add(self, given: str | os.PathLike[str], recursive: bool = False) -> Path:
        path = plain_path(given)
        if not _is_new(self.files, name := _name_of(path), path):
            return self.root / name
        if os.path.isdir(path) and not recursive:
            raise BadInput(f"{path} is a folder; add it with `recursive=True`")
        _copy(path, self.root / name)
        self.files[name] = _as_listed(path)
        return self.root / name

    def add_archive(self, given: str | os.PathLike[str]) -> None:
        """`archive.zip#name` is unpacked under that name."""
        path, _, alias = plain_path(given).partition("#")
        if _is_new(self.archives, name := _name_of(alias or path), path):
            _copy(path, packed := Path(self._folder.name, "archive"))
            _unpack(packed, self.root / name, path)
            self.archives[name] = _as_listed(path)

    def add_python(self, given: str | os.PathLike[str]) -> None:
        added = self.add(given)
        if added.suffix == ".py":
            place = self.root
        elif (place := Path(self._folder.name, f"{added.name}.unpacked")) not in self.packages:
            _unpack(added, place, added.name)
            self.packages.append(place)
        if str(place) not in sys.path:
            sys.path.insert(1, str(place))
        importlib.invalidate_caches()

    @property
    def paths(self) -> list[Path]:
        return [self.root / name for name in self.files | self.archives]

    def close(self) -> None:
        sys.path[:] = [each for each in sys.path if not each.startswith(self._folder.name)]
        self._folder.cleanup()


def _name_of(path: str) -> str:
    return posixpath.basename(urlsplit(path).path if is_url(path) else path)


def _as_listed(path: str) -> str:
    return shown(path) if is_url(path) else f"file:{path}"


def _is_new(added: dict[str, str], name: str, path: str) -> bool:
    if added.get(name, _as_listed(path)) != _as_listed(path):
        raise BadInput(f"{added[name]} was added under the name {name} already")
    return name not in added


def _copy(path: str, target: Path) -> None:
    if is_url(path):
        with find(path)[0].open() as source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    elif os.path.isdir(path):
        shutil.copytree(path, target)
    elif os.path.exists(path):
        shutil.copy(path, target)
        target.chmod(0o755)  # Spark lets `pipe` run any added file.
    else:
        raise NoSuchFile(f"there is no file {path}")


def _unpack(archive: Path, target: Path, name: str) -> None:
    if zipfile.is_zipfile(archive):
        shutil.unpack_archive(archive, target, "zip")
    elif tarfile.is_tarfile(archive):
        with tarfile.open(archive) as members:
            members.extractall(target, filter="data")
    else:
        raise BadInput(f"{shown(name)} is no zip or tar archive")
