"""A job's code: a job file or pickled functions, and loading either where it is to run."""

import linecache
import os
import sys
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import resources
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ringmr.data.encoding.blocks import checksum
from ringmr.data.encoding.stored_pickles import loads
from ringmr.errors import BadInput
from ringmr.model.graph import Environment
from ringmr.model.submission import Code
from ringmr.operators.flow.program import Program
from ringmr.shipping.bundle import Bundle
from ringmr.shipping.bundling import STEERS_IMPORTS, Bundler, PathLike, bundle_for
from ringmr.shipping.isolation import Isolation
from ringmr.shipping.payloads import unpickled
from ringmr.shipping.purity import is_pure_source
from ringmr.shipping.requirements import checked, declared_in

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor} (bytecode {MAGIC_NUMBER.hex()})"
JOB_MODULE = "ringmr_job"


def check_python(version: str) -> None:
    """A pickled function from another version can load cleanly and then crash the interpreter."""
    if version != PYTHON:
        raise BadInput(
            f"the functions come from Python {version}, but the ring runs Python {PYTHON}; "
            "use the same version, or submit a job file"
        )


def builtin_names() -> list[str]:
    files = resources.files("ringmr.examples").iterdir()
    return sorted(file.name[:-3] for file in files if file.name.endswith(".py") and file.name[0] != "_")


def builtin_source(name: str) -> str:
    if name not in builtin_names():
        raise BadInput(
            f"there is no job file or built-in job {name!r}; built in: {', '.join(builtin_names())}"
        )
    return resources.files("ringmr.examples").joinpath(f"{name}.py").read_text()


def code_of_file(
    path: PathLike,
    include: Iterable[PathLike] = (),
    files: Iterable[PathLike] = (),
    requires: Iterable[str] = (),
) -> Code:
    """A job file, with the modules beside it that it imports."""
    try:
        with tokenize.open(path) as file:
            source = file.read()
    except OSError as error:
        raise BadInput(f"cannot read the job file {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeError) as error:
        raise BadInput(f"the job file {path} is not UTF-8 text: {error}") from None
    bundler = Bundler(Path(path))
    bundler.add_imports_of(source)
    return Code(source, Path(path).name, bundle=bundle_for(bundler, include, files, requires).encode())


def environment_of(code: Code) -> Environment:
    """Found without running any of the code."""
    bundle, bundler = Bundle.decode(code.bundle), Bundler(follows=False)
    bundler.note_imports(bundle.imports)
    bundler.add_imports_of(code.source or "")
    shipped = {path.partition("/")[0].removesuffix(".py") for path in bundle.members}
    imports = {name for name in bundler.imports if name.partition(".")[0] not in shipped}
    requires = checked(declared_in(code.source or "") + bundle.requires)
    return Environment(
        tuple(requires),
        imports=None if STEERS_IMPORTS in imports else tuple(sorted(imports)),
        pure=not (bundle.members or requires) and (is_pure_source(code.source) if code.source else code.pure),
    )


def version_of(source: str | None, bundle: bytes) -> str:
    return f"{checksum(bundle, checksum((source or '').encode())):016x}"


class LoadedCode:
    """A job's code in the process that runs it."""

    def __init__(self, code: Code) -> None:
        self.params = code.params
        self.retries, self.max_errors = code.retries, code.max_errors
        self._code = code
        self._module = ModuleType(JOB_MODULE)

    @cached_property
    def isolation(self) -> Isolation:
        code = self._code
        return Isolation(self._module, version_of(code.source, code.bundle), Bundle.decode(code.bundle))

    @contextmanager
    def active(self) -> Iterator[None]:
        code = self._code
        if code.source is None and code.pickle is None:  # The functions are this process's own.
            yield
            return
        if code.source is not None:
            lines = code.source.splitlines(keepends=True)
            linecache.cache[code.filename] = (len(code.source), None, lines, code.filename)
        with self.isolation.entered():
            yield

    def empty_function(self) -> Any:
        """Its fingerprint covers what a job file's top level does, which may matter to any step."""
        return FunctionType((lambda: None).__code__, vars(self._module)) if self._code.source else None

    def load(self) -> Program:
        code = self._code
        if code.pickle is not None:
            check_python(code.python)
            program: Program = unpickled(code.pickled_in) if code.pickled_in else loads(code.pickle)
            return program
        source = (code.source or "").removeprefix("\ufeff")
        try:
            compiled = compile(source, code.filename, "exec")
        except (SyntaxError, ValueError) as error:
            if not isinstance(error, SyntaxError) or not error.lineno:
                raise BadInput(f"{code.filename} is not Python: {error}") from None
            where = f"{code.filename}, line {error.lineno}"
            raise BadInput(f"{where}: SyntaxError: {error.msg}: {(error.text or '').strip()}") from None
        self._module.__file__ = os.path.join(self.isolation.folder, code.filename)
        exec(compiled, vars(self._module))
        return Program.from_namespace(vars(self._module), source).paced(code.concurrency, code.rate)
