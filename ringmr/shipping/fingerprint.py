"""A digest of all that some functions and values can reach, which is the same in every process.

It changes with code, constants, defaults, closures, globals, methods, the user's modules, and the versions
of packages and of Python. It does not change with comments, line numbers or file names. Where in doubt it
changes, since a miss costs only time. A pickle's bytes will not do, as they vary between runs.

An object's class may define `__ringmr_fingerprint__()`, to return what stands for it.
"""

import functools
import linecache
import os
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ringmr.closures import cell_contents
from ringmr.model.reuse import Fingerprint
from ringmr.origins import OUR_MODULES, finds_job_code, is_job_code, is_users_namespace
from ringmr.shipping.bundling import STEERS_IMPORTS, Bundler, imported_by
from ringmr.shipping.code import JOB_MODULE, PYTHON
from ringmr.shipping.references import references
from ringmr.shipping.top_level import effects_of, without_comments
from ringmr.shipping.value_hasher import ValueHasher, is_installed
from ringmr.shipping.versions import versions_behind

Namespace = dict[str, Any]

# What Python keeps in a class or a module for itself: places, and caches that fill as it is used.
_BOOKKEEPING = {
    *("__firstlineno__", "__static_attributes__", "__slotnames__", "_abc_impl", "__warningregistry__"),
    *("__builtins__", "__cached__", "__loader__", "__path__", "__spec__", "__annotations_cache__"),
}


def fingerprint(*objects: Any, folder: str = "") -> Fingerprint:
    """`folder` is where a worker has unpacked the job's files. Paths in it count without that place."""
    hasher = _Hasher(folder)
    hasher.part("Python", lambda: PYTHON)
    hasher.part("the steps' options", lambda: objects)
    try:
        return Fingerprint(*hasher.finish())
    except RecursionError:
        return Fingerprint("", obstacle=f"{hasher.label} is nested too deeply")
    except Exception as error:  # The user's `__reduce__` may raise anything.
        return Fingerprint("", obstacle=f"{hasher.label} cannot be compared between runs: {error}")


class _Hasher(ValueHasher):
    def _definition(self, value: FunctionType | type | ModuleType) -> None:
        if isinstance(value, ModuleType):
            if is_users_namespace(vars(value)):
                self._namespace(vars(value))
            self._module_named(value.__name__)
        elif is_installed(value):
            self._atom(value.__qualname__)
            self._module_named(value.__module__)
        elif isinstance(value, type):
            self.part(f"class {value.__qualname__}", lambda: _class(value), id(value))
        else:
            self.part(f"function {value.__qualname__}", lambda: self._function(value), id(value))

    def _function(self, function: FunctionType) -> Any:
        code, names = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._kept.append(cell)
            self.part(f"variable {name}", functools.partial(cell_contents, cell), id(cell))
        if is_users_namespace(names):
            self._reached_from(code, names)
        else:
            self._module_named(names["__name__"])
        defaults = function.__defaults__, function.__kwdefaults__
        return code, defaults, function.__doc__, function.__annotations__, vars(function)

    def _reached_from(self, code: CodeType, names: Namespace) -> None:
        paths, words, reads_any, finds_any_module = references(code)
        # A module inside a pickle keeps the client's path, and its package's data files stay there.
        is_pickled = (
            names.get("__package__") and not names.get("__spec__") and names["__name__"] != "__main__"
        )
        if is_pickled and any(path[0] in ("__file__", "__path__") for path in paths):
            raise ValueError("it may read its package's files, which are not sent with the job")
        for path in paths:
            self._global(names, *path)
        for word in words:
            self._global(names, word)
        if reads_any or finds_any_module:
            self._namespace(names)
        for module in _own_modules() if finds_any_module else ():
            self._namespace(module)
        for imported in imported_by(code, names.get("__package__") or ""):
            self._imported(imported.partition(".")[0])
        if names.get("__name__") == JOB_MODULE:
            self._effects(names, "".join(linecache.getlines(os.path.basename(names["__file__"]))))
        else:
            self._effects_of_import(names)

    def _global(self, names: Namespace, name: str, *attributes: str) -> None:
        """Of one of the user's modules, only the attribute that is read counts."""
        if name not in names:
            return
        value = names[name]
        inner = vars(value) if isinstance(value, ModuleType) else {}
        if attributes and attributes[0] in inner and is_users_namespace(inner):
            self._effects_of_import(inner)
            return self._global(inner, *attributes)
        if name == "__file__":
            value = os.path.basename(value or "")
        self.part(f"global {name}", lambda: value, (id(names), name))

    def _namespace(self, names: Namespace) -> None:
        def each_global() -> None:
            for name in sorted(names.keys() - _BOOKKEEPING):
                self._global(names, name)
            self._effects_of_import(names)

        self.part(f"module {names.get('__name__')}", each_global, ("whole", id(names)))

    def _effects_of_import(self, names: Namespace) -> None:
        """A module that came inside a pickle has no spec, and its statements never ran here."""
        spec: ModuleSpec | None = names.get("__spec__")
        if spec and names["__name__"] != "__main__" and (spec.origin or "").endswith(".py"):
            self._effects(names, getattr(spec.loader, "get_source", lambda _: "")(spec.name) or "")

    def _effects(self, names: Namespace, source: str) -> None:
        def effects() -> list[str]:
            statements, read = effects_of(source)
            for name in read:
                self._global(names, name)
            for imported in imported_by(compile(source, "", "exec"), names.get("__package__") or ""):
                module = sys.modules.get(imported)
                if module and is_users_namespace(vars(module)):
                    self._effects_of_import(vars(module))
            return statements

        file = "the job file" if names["__name__"] == JOB_MODULE else os.path.basename(names["__file__"])
        self.part(f"the top level of {file}", effects, ("top", id(names)))

    def _imported(self, top: str) -> None:
        """An import inside a function finds the module as it is loaded, or else its files."""
        if top == STEERS_IMPORTS or not top.isidentifier():
            return
        module = sys.modules.get(top)
        if not (is_users_namespace(vars(module)) if module else finds_job_code(top)):
            return self._package(top)
        if module:
            self._write(module)
        self.part(f"the files of {top}", lambda: self._files(top))

    def _files(self, top: str) -> Any:
        (bundler := Bundler()).add_modules([top])
        for name in sorted(bundler.imports):
            self._package(name.partition(".")[0])
        return [(name, content_of(name, path.read_bytes())) for name, path in sorted(bundler.origins.items())]

    def _module_named(self, name: str) -> None:
        self._atom(name)
        names = getattr(sys.modules.get(name), "__dict__", {"__name__": name})
        if not is_users_namespace(names):
            self._package(name.partition(".")[0])
        elif (file := names.get("__file__") or "").endswith(".so"):
            self.part(f"module {name}", Path(file).read_bytes)

    def _package(self, top: str) -> None:
        if top not in sys.stdlib_module_names and top not in OUR_MODULES:
            self.part(f"package {top}", lambda: sorted(versions_behind(top).items()))


def content_of(name: str, data: bytes) -> str | bytes:
    """What counts of one of a job's files."""
    return without_comments(data) if name.endswith(".py") else data


def _own_modules() -> list[Namespace]:
    loaded = (getattr(each, "__dict__", {}) for _, each in sorted(sys.modules.items()))
    return [each for each in loaded if is_job_code(each.get("__name__", ""), each.get("__file__") or "")]


def _class(kind: type) -> Any:
    members = tuple((name, each) for name, each in vars(kind).items() if name not in _BOOKKEEPING)
    return type(kind), kind.__bases__, members
