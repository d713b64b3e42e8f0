"""Pickling a job's functions on the client, with what they use of the user's own modules."""

import functools
import linecache
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pickle import PickleBuffer
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any, NamedTuple

import cloudpickle

from ringmr.data.encoding.stored_pickles import imported_or_copy
from ringmr.errors import BadInput
from ringmr.model.attachments import EMBEDDED_BYTES_MAX
from ringmr.origins import is_users_own
from ringmr.shipping.broadcast import Broadcast
from ringmr.shipping.bundling import imported_by
from ringmr.shipping.generators import hidden_generator, module_hiding
from ringmr.shipping.payloads import Payload, pickle_parts
from ringmr.shipping.purity import is_pure
from ringmr.shipping.unpicklable import Definition, place_of

_CACHED = type(functools.cache(len))
_MAPPED_BYTES_MIN = 4096  # A smaller buffer stays inside the pickle.
_COPY_BYTES_MAX = 32 << 10  # Each frame of values has the copy, so a larger class is only named.
_registry_lock = threading.RLock()


class Packed(NamedTuple):
    pickle: bytes  # Empty if there is a payload.
    imports: list[str]  # Modules that a worker must be able to import.
    installed: set[str]  # Those that the pickle refers to and that are not the user's own.
    pure: bool
    payload: Payload | None
    broadcasts: list[Broadcast[Any]]  # Those that it refers to, at any depth.


class Frozen:
    """A value as it is now, whatever becomes of it and of what it refers to. A job gets the value itself."""

    def __init__(self, value: object) -> None:
        self.packed = pack(value, embedded_bytes_max=sys.maxsize)

    def __reduce__(self) -> tuple[Any, ...]:
        return _thawed, (self.packed.pickle,)


def _thawed(data: bytes) -> Any:
    return pickle.loads(data)


class _Shell(NamedTuple):
    """Arrives as an empty module."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty_module, (self.name,)


class _Globals(dict[str, Any]):
    """Arrives as a module's own dict. cloudpickle would give its functions another, and they would drift."""

    def __init__(self, shell: _Shell) -> None:
        self.shell = shell

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (self.shell,), None, None, iter(self.items())


def _empty_module(name: str) -> ModuleType:
    return ModuleType(name)


def _whole_module(module: ModuleType, is_plain: bool) -> ModuleType:
    """An import inside a function then finds this very module."""
    if is_plain and sys.modules.setdefault(module.__name__, module) is module:
        cloudpickle.register_pickle_by_value(module)
    return module


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)  # type: ignore[no-any-return]


def _code_from(
    make: Callable[..., CodeType], arguments: tuple[Any, ...], file: str, lines: dict[int, str]
) -> CodeType:
    entry = linecache.cache.get(file, ())
    known = list(entry[2]) if len(entry) == 4 else []
    known += [""] * (max(lines, default=0) - len(known))
    for number, text in lines.items():
        known[number - 1] = text
    linecache.cache[file] = (0, None, known, file)
    return make(*arguments).replace(co_filename=file)


class _Spool(tempfile.SpooledTemporaryFile[bytes]):
    def write(self, data: Any) -> int:
        if memoryview(data).nbytes > EMBEDDED_BYTES_MAX:  # Or it would first be copied to memory.
            self.rollover()
        return super().write(data)


class _Buffers:
    """The arrays of a large pickle. They are uploaded from where they lie, and mapped by workers."""

    def __init__(self, room: int) -> None:
        self.apart: list[PickleBuffer] = []
        self._room = room

    def stays_in_band(self, buffer: PickleBuffer) -> bool:
        size = len(buffer.raw())
        if size >= _MAPPED_BYTES_MIN and size > self._room:
            self.apart.append(buffer)
            return False
        self._room -= size
        return True


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends the user's own modules by value, since a worker lacks them or has a stale copy."""

    def __init__(self, file: IO[bytes], as_source: set[str], buffers: "_Buffers") -> None:
        super().__init__(file, 5, buffers.stays_in_band)
        self.broadcasts: list[Broadcast[Any]] = []
        self.registered: list[ModuleType] = []
        self.imports: list[str] = []
        self.installed: set[str] = set()
        self.definitions: list[Definition] = []  # Those sent by value, in order.
        self.last: object = None
        self.pure = True
        self._as_source = as_source

    def _own_module(self, value: object) -> ModuleType | None:
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        module = sys.modules.get(name) if isinstance(name, str) else None
        file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")
        if module is None:
            return None
        if not is_users_own(module.__name__, file):
            self.installed.add(module.__name__)
            return None
        if (top := module.__name__.partition(".")[0]) in self._as_source or file.endswith(".so"):
            self.imports.append(top)
            return None
        if id(vars(module)) not in self.globals_ref:
            self.globals_ref[id(vars(module))] = _Globals(_Shell(module.__name__))
        if name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self.registered.append(module)
        return module

    def reducer_override(self, value: object) -> object:
        self.last = value
        if hiding := module_hiding(value):  # `from random import random` must not take the state along.
            self.pure = False
            return hidden_generator, (hiding,)
        module = self._own_module(value)
        is_users = module is not None or getattr(value, "__module__", None) == "__main__"
        self.pure = self.pure and (isinstance(value, FunctionType) if is_users else is_pure(value))
        if is_users and isinstance(value, Definition):
            self.definitions.append(value)
        match value:
            case Broadcast():
                self.broadcasts.append(value)
            case Frozen(packed=packed):
                self.broadcasts += packed.broadcasts
                self.imports += packed.imports
                self.installed |= packed.installed
                self.pure = self.pure and packed.pure
            case CodeType():  # cloudpickle leaves out the file's name, and tracebacks need it.
                make, arguments = self.dispatch_table[CodeType](value)
                spanned = {line for _, _, line in value.co_lines() if line}
                lines = {line: linecache.getline(value.co_filename, line) for line in sorted(spanned)}
                return _code_from, (make, arguments, value.co_filename, lines)
            case ModuleType() if module:
                names = vars(module)
                shell = self.globals_ref[id(names)].shell
                state = {name: names[name] for name in names if name not in ("__builtins__", "__loader__")}
                is_plain = "." not in module.__name__ and "__path__" not in names
                return _whole_module, (shell, is_plain), state | {"__spec__": None}
            case FunctionType() if is_users:
                self.imports += imported_by(value.__code__, value.__globals__.get("__package__") or "")
            case _ if is_users and type(value) is _CACHED:
                return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _packed(packer: _Packer, file: IO[bytes], buffers: _Buffers, label: str, room: int) -> Packed:
    broadcasts = [each for outer in packer.broadcasts for each in (outer, *outer.upload.inner)]
    imports = packer.imports + [name for each in broadcasts for name in each.upload.imports]
    installed = packer.installed.union(*(each.upload.installed for each in broadcasts))
    if not buffers.apart and file.tell() <= room:
        with file:
            file.seek(0)
            return Packed(file.read(), imports, installed, packer.pure, None, broadcasts)
    payload = Payload(label, functools.partial(pickle_parts, file, buffers.apart))
    weakref.finalize(payload, file.close)
    return Packed(b"", imports, installed, False, payload, broadcasts)


def pack(
    program: object, label: str = "the job", embeds: bool = True, embedded_bytes_max: int = EMBEDDED_BYTES_MAX
) -> Packed:
    """All of a job's functions in one pickle, so that they share their globals.

    A large one goes by way of a temporary file, so that the client needs no memory for a copy.
    """
    as_source, room = set[str](), embedded_bytes_max if embeds else 0
    while True:
        file: Any = _Spool(EMBEDDED_BYTES_MAX)
        packer = _Packer(file, as_source, buffers := _Buffers(room))
        with _registry_lock:
            try:
                packer.dump(program)
            except Exception as error:
                problem = str(error)
            else:
                return _packed(packer, file, buffers, f"the pickle of {label}", room)
            finally:
                for module in packer.registered:
                    cloudpickle.unregister_pickle_by_value(module)
        file.close()
        definition, path = place_of(packer.last, packer.definitions, program)
        # A helper module that makes a lock or a connection when imported can do so on the worker too.
        package = definition and _top_module(definition)
        if package and package not in ("__main__", _top_module(packer.definitions[0]), *as_source):
            as_source.add(package)
            continue
        kind = type(packer.last)
        what = f"a {kind.__module__}.{kind.__qualname__}".replace(" builtins.", " ")
        user = f"`{definition.__name__}`" if definition else label
        raise BadInput(
            f"{user} uses {f'`{path}`, ' if path else ''}{what}, which cannot be sent to the ring "
            f"({problem}); make it in `setup()` or inside the function"
        )


@functools.lru_cache(1)
def _own_modules(loaded: tuple[str, ...]) -> list[str]:
    files = ((name, getattr(sys.modules.get(name), "__dict__", {}).get("__file__")) for name in loaded)
    return [name for name, file in files if isinstance(file, str) and is_users_own(name, file)]


@contextmanager
def own_classes_by_value() -> Iterator[None]:
    """For values that are pickled apart from a job's code. A worker lacks the modules of their classes."""
    with _registry_lock, ExitStack() as registered:
        for module in filter(None, map(sys.modules.get, _own_modules(tuple(sys.modules)))):
            is_new = module.__name__ not in cloudpickle.list_registry_pickle_by_value()
            if is_new and sys.modules.get(module.__name__) is module:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def with_copy(definition: Any) -> tuple[Any, ...] | None:
    """Reduces a class or function of the user's to its name, and a copy for readers that lack its module."""
    module, name = str(definition.__module__), definition.__qualname__
    found: Any = sys.modules.get(module)
    if not is_users_own(module, getattr(found, "__file__", None) or ""):
        return None
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is not definition:  # It is local or wrapped, so cloudpickle copies it anyway.
        return None
    with _registry_lock:
        if module in cloudpickle.list_registry_pickle_by_value():
            return None
        try:
            with own_classes_by_value():
                copy = cloudpickle.dumps(definition)
        except Exception:  # It uses a lock or the like. Its name still serves those who have the module.
            return None
    return (imported_or_copy, (f"{module}:{name}", copy)) if len(copy) <= _COPY_BYTES_MAX else None


def _top_module(definition: Definition) -> str:
    return (definition.__name__ if isinstance(definition, ModuleType) else definition.__module__).partition(
        "."
    )[0]
