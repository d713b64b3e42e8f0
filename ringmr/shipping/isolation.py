"""A job's own modules, import path, folder and classes, in a worker or beside those of a caller's process."""

import os
import pkgutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from operator import attrgetter
from types import ModuleType
from typing import Any

from cloudpickle import cloudpickle

from ringmr.origins import is_job_code
from ringmr.shipping.bundle import Bundle, JobFolder, working_in


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    outer = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, outer)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _file_of(module: str) -> str:
    return getattr(sys.modules[module], "__dict__", {}).get("__file__") or ""


class Classes:
    """Values carry the job's classes by value. Here each becomes the job's own class again on arrival.

    Otherwise `isinstance`, a dataclass's `==` and an enum's `is` would fail on another worker's values.
    """

    def __init__(self, version: str, modules: set[str]) -> None:
        self._version = version
        self._modules = modules
        self._by_id: dict[str, type] = {}
        self._ids: dict[type, str] = {}
        self.aliases: dict[str, str] = {}  # For the ids and the versions that reused values carry.
        self.has_sent = False  # Whether a value has been given one.

    def names(self) -> dict[str, str]:
        """By the ids of the classes in the job's pickle, and by the version that begins the others'."""
        pickled = {id: kind for id, kind in self._by_id.items() if not id.startswith(self._version)}
        return {self._version: "version"} | {id: class_id("", kind) for id, kind in pickled.items()}

    def id_of(self, kind: type) -> str:
        self.has_sent = True
        if kind not in self._ids:
            name = class_id(self._version, kind)
            self.arrived(name if self._named(name) is kind else uuid.uuid4().hex, kind)
        return self._ids[kind]

    def arrived(self, name: str | None, copy: type) -> type:
        if name is None:
            return copy
        first, colon, rest = name.partition(":")
        name = self.aliases.get(first, first) + colon + rest
        if name not in self._by_id:
            self._by_id[name] = kind = self._named(name) or copy
            self._ids.setdefault(kind, name)
        return self._by_id[name]

    def _named(self, name: str) -> Any:
        version, module, qualified, *_ = [*name.split(":"), "", ""]
        if version != self._version or _top(module) not in self._modules:
            return None
        try:
            return attrgetter(qualified)(import_module(module))
        except (ImportError, AttributeError):
            return None


def class_id(version: str, kind: type) -> str:
    # cloudpickle tracks a TypeVar as it does a class, and that has only a plain name.
    return f"{version}:{kind.__module__}:{getattr(kind, '__qualname__', kind.__name__)}"


def expect_classes(version: str, bundle: Bundle) -> None:
    """On the client: let results come back as the classes that this process has from the same modules."""
    shipped = {_top(path.partition("/")[0]) for path in bundle.members}
    for name in [name for name in list(sys.modules) if _top(name) in shipped] if shipped else ():
        for value in list(getattr(sys.modules[name], "__dict__", {}).values()):
            if isinstance(value, type) and value.__module__ == name:
                cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID[class_id(version, value)] = value


class Isolation:
    def __init__(self, main: ModuleType, version: str, bundle: Bundle) -> None:
        """`version` is the same for jobs with the same code."""
        self._unpacked = JobFolder(bundle) if bundle.members else None
        self.folder = folder = self._unpacked.path if self._unpacked else ""
        self._working_folder = folder if bundle.has_side_data else os.curdir
        roots = [folder, *(os.path.join(folder, root) for root in bundle.import_roots)] if folder else []
        self._path = roots + sys.path
        self._modules = {main.__name__: main}
        self._shipped = {module.name for module in pkgutil.iter_modules(roots)}
        folders = {path.partition("/")[0] for path in bundle.members if path.endswith(".py") and "/" in path}
        own = {main.__name__} | self._shipped | (folders - sys.modules.keys())
        self._by_value = set(own)
        self.classes = Classes(version, own)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(working_in(self._working_folder))
            stack.enter_context(self._own_modules())
            stack.enter_context(replaced(sys, "path", self._path))
            stack.enter_context(replaced(cloudpickle, "_PICKLE_BY_VALUE_MODULES", self._by_value))
            stack.enter_context(replaced(cloudpickle, "_get_or_create_tracker_id", self.classes.id_of))
            stack.enter_context(replaced(cloudpickle, "_lookup_class_or_track", self.classes.arrived))
            try:
                yield
            finally:
                if self._unpacked:
                    self._unpacked.check_unchanged()

    @contextmanager
    def _own_modules(self) -> Iterator[None]:
        shadowed = [name for name in sys.modules if _top(name) in self._shipped] if self._shipped else []
        hidden = {name: sys.modules.pop(name) for name in [*shadowed, *self._modules] if name in sys.modules}
        before = sys.modules.copy()
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            # Installed packages stay loaded. Anything else may be edited before the next run.
            new = sys.modules.keys() - before.keys()
            own = {name for name in new if name in self._modules or self._is_own(name)}
            # An extension cannot be loaded twice, so its package stays too.
            own -= {_top(name) for name in new if _file_of(name).endswith(".so")} - self._by_value
            self._modules = {name: sys.modules.pop(name) for name in new if _top(name) in own}
            sys.modules.update(hidden)
            for place in [each for each in sys.path_importer_cache if self.folder and self.folder in each]:
                del sys.path_importer_cache[place]

    def _is_own(self, name: str) -> bool:
        return name in self._by_value or is_job_code(name, _file_of(name))
