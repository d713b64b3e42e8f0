"""Making a job's bundle on the client: following its imports, and reading the files that it names."""

import dis
import importlib.util
import os
import sys
import warnings
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from types import CodeType

from ringmr.errors import BadInput, TooLarge
from ringmr.model.attachments import EMBEDDED_BYTES_MAX
from ringmr.origins import OUR_MODULES, is_users_own
from ringmr.shipping.bundle import Bundle, Member, check_member_path
from ringmr.shipping.requirements import checked

_PIPED_BYTES_MAX = 60 << 20  # What a pipe gives is stored with the Plan, on every node.
PACKAGE_DATA_BYTES_MAX = 8 << 20  # A package with more besides its code travels without, unless included.
_CODE = (".py", ".so")
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
_STORE_SUBSCR = dis.opmap["STORE_SUBSCR"]
_IN_EVERY_WORKER = {*OUR_MODULES, "cloudpickle", "msgspec", "numpy", *sys.stdlib_module_names}
# Stands among the imports of code that sets variables or the search path, on which an import may depend.
STEERS_IMPORTS = "_steers_imports"
_STEERING = {"putenv", "addsitedir", "meta_path"}

PathLike = str | os.PathLike[str]


def imported_by(code: CodeType, package: str = "") -> Iterator[str]:
    """The dotted names that the code imports at any depth. Relative imports give `package`."""
    if _IMPORT_NAME in code.co_code[::2]:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opcode == _IMPORT_NAME and level.argval:
                yield package
            elif step.opcode == _IMPORT_NAME:
                yield step.argval
                yield from (f"{step.argval}.{member}" for member in members.argval or () if member.islower())
    names = set(code.co_names)
    stores = _STORE_SUBSCR in code.co_code[::2] or names & {"setdefault", "update"}
    if names & _STEERING or ("environ" in names and stores) or _uses_search_path(code):
        yield STEERS_IMPORTS
    by_name = not names.isdisjoint({"import_module", "__import__"})
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imported_by(constant, package)
        elif by_name and isinstance(constant, str):
            yield constant


def _uses_search_path(code: CodeType) -> bool:
    if not {"sys", "path"} <= {*code.co_names, *code.co_freevars}:
        return False
    steps = (step.argval for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    return ("sys", "path") in pairwise(steps)


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if name != "__pycache__" and name[0] != ".")
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(files) if name[0] != "."))


class Bundler:
    def __init__(self, job_file: Path | None = None, follows: bool = True) -> None:
        """Modules are looked for beside `job_file`, or with none, wherever this process finds them."""
        self._job_file = job_file and job_file.resolve()
        self.imports: set[str] = set()  # Of modules that do not travel.
        self._follows = follows
        self.origins: dict[str, Path] = {}  # Of the members, by their paths in the job's folder.
        self._members: dict[str, Member] = {}
        self._import_roots: list[str] = []
        self._places: dict[str, list[Path]] = {}
        self._size = 0
        self._has_side_data = False

    def bundle(self, requires: Iterable[str] = ()) -> Bundle:
        required = checked(list(requires))
        return Bundle(self._members, self._import_roots, required, self._has_side_data, sorted(self.imports))

    def add_imports_of(self, source: str | bytes) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                code = compile(source, "", "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return  # Reported with its place if it is ever loaded.
        self.add_modules(imported_by(code))

    def add_modules(self, names: Iterable[str]) -> None:
        for name in names:
            top = name.partition(".")[0]
            if top not in self._places:
                self._places[top] = self._locate(top) if self._follows and top.isidentifier() else []
                for found in self._places[top]:
                    self._add_module(found)
            if not self._places[top]:
                self.note_imports([name])

    def note_imports(self, names: Iterable[str]) -> None:
        for parts in (name.split(".") for name in names):
            if parts[0] not in _IN_EVERY_WORKER and all(map(str.isidentifier, parts)):
                self.imports.update(".".join(parts[: depth + 1]) for depth in range(len(parts)))

    def _locate(self, name: str) -> list[Path]:
        if self._job_file:
            places = [self._job_file.with_name(f"{name}.py"), self._job_file.with_name(name)]
            return [place for place in places if place.exists() and place != self._job_file]
        try:
            spec = importlib.util.find_spec(name)
        except ValueError:  # It is loaded, but from no file.
            return []
        if spec is None:
            return []
        found = spec.submodule_search_locations or ([spec.origin or ""] if spec.has_location else [])
        return [Path(place) for place in found if is_users_own(name, place)]

    def _add_module(self, place: Path) -> None:
        files = list(_files_in(place)) if place.is_dir() else [place]
        code = [file for file in files if file.suffix in _CODE]
        data_bytes = sum(file.stat().st_size for file in files if file.suffix not in _CODE)
        for file in files if code and data_bytes <= PACKAGE_DATA_BYTES_MAX else code:
            self._add_file(file, file.relative_to(place.parent).as_posix(), follow_imports=True)

    def include(self, given: PathLike) -> None:
        """A module, a package, or a folder or zip file of them."""
        path = Path(os.path.abspath(os.path.expanduser(given)))
        self.add(given, follow_imports=True)
        if path.suffix in (".zip", ".whl") or (path.is_dir() and not (path / "__init__.py").exists()):
            self._import_roots.append(path.name)

    def add(
        self, given: PathLike, name: str = "", *, follow_imports: bool = False, is_archive: bool = False
    ) -> None:
        """A file or a folder, under its own name unless given another."""
        path = Path(os.path.abspath(os.path.expanduser(given)))
        name = check_member_path(name or path.name)
        self._has_side_data = True
        if not path.is_dir():
            return self._add_file(path, name, follow_imports, is_archive)
        for file in _files_in(path):
            self._add_file(file, f"{name}/{file.relative_to(path).as_posix()}", follow_imports)

    def _add_file(self, path: Path, name: str, follow_imports: bool, is_archive: bool = False) -> None:
        if name in self.origins:
            if self.origins[name] != path.resolve():
                raise BadInput(f"both {self.origins[name]} and {path} would be {name} in the job's folder")
            return
        self.origins[name] = path.resolve()
        try:
            self._members[name] = self._member(path, is_archive)
        except OSError as error:
            raise BadInput(f"cannot send {path} with the job: {error.strerror}") from None
        if follow_imports and path.suffix == ".py":
            self.add_imports_of(path.read_bytes())

    def _member(self, path: Path, is_archive: bool) -> Member:
        """Once the bundle is full, files stay where they are, to be uploaded as attachments."""
        executable = os.access(path, os.X_OK)
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe, which can be read only now.
            if size and self._size + size > EMBEDDED_BYTES_MAX:
                return Member(b"", executable, is_archive, origin=str(path), size=size)
            data = file.read(_PIPED_BYTES_MAX + 1) if not size else file.read()
        if len(data) > _PIPED_BYTES_MAX:
            raise TooLarge(
                f"{path} is no regular file, and gives over {_PIPED_BYTES_MAX >> 20} MiB; save it first"
            )
        self._size += len(data)
        return Member(zlib.compress(data, 1), executable, is_archive)


def bundle_for(
    bundler: Bundler, include: Iterable[PathLike], files: Iterable[PathLike], requires: Iterable[str]
) -> Bundle:
    """Takes one of each, too, where a list is expected."""
    for path in [include] if isinstance(include, str | os.PathLike) else include:
        bundler.include(path)
    for path in [files] if isinstance(files, str | os.PathLike) else files:
        bundler.add(path)
    return bundler.bundle([requires] if isinstance(requires, str) else requires)
