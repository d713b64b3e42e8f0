"""What a function in either language looks like from outside: JSON texts in, JSON texts out."""

from collections.abc import Callable, Iterable, Iterator, Sized
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import DecodeError, Raw, Struct, json, msgpack
from xxhash import xxh3_128_hexdigest

from ringmr.data.documents.extended_json import decoded, key_text
from ringmr.data.encoding.text import finite_json, to_json
from ringmr.errors import BadInput, JobFailed
from ringmr_node.frontends.scripts.texts import array

CALL_SECONDS = 5.0  # Of processor time for one call, and a second more for each megabyte of its batch.
_LOG_LINES_MAX = 100

Language = Literal["javascript", "python"]
# For some items at a time: each call's result or each row's three fields, and the errors.
Run = Iterator[tuple[list[bytes], dict[int, str]]]

_decode_lists = json.Decoder(list[list[Raw]]).decode


class Codec(NamedTuple):
    """How values pass between JSON text and a function. A dialect may have more types than JSON."""

    for_python: Callable[[bytes], Any] = decoded
    python_key: Callable[[Any], bytes] = key_text
    python_value: Callable[[Any], bytes] = finite_json
    for_javascript: Callable[[bytes], bytes] = bytes
    from_javascript: Callable[[bytes], bytes] = bytes


class Dialect(Struct, frozen=True):
    """What a front end adds to the languages."""

    package: str  # Its file `globals.js` runs before any JavaScript of the user's.
    codec: str | None = None  # As `module:name`.
    checks_scope: bool = False  # Whether a change to a variable of the scope fails the job.


class Function(Struct, frozen=True):
    name: str  # For errors.
    language: Language
    source: str
    dialect: Dialect
    scope: bytes = b"{}"  # More globals, as JSON.
    may_be_body: bool = False  # Whether statements that give no function are taken as a function's body.


class Emitted(NamedTuple):
    """Rows as columns. Equal keys have equal text. A document that threw has no rows."""

    documents: list[int]
    keys: list[bytes]
    values: list[bytes]
    errors: dict[int, str]


class Calls(Sized, Protocol):
    """The arguments of many calls, in a dialect's own form, which is cheaper than JSON for each."""

    @property
    def texts(self) -> list[str]:
        """The bulk of them, by which the time limit grows."""

    def for_python(self) -> list[Any]:
        """Each call's arguments."""

    def for_javascript(self) -> bytes:
        """JSON for the function `_calls` in the dialect's `globals.js`."""


class Threw(Exception):
    """The function failed on the item at `index`."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class Stopped(Threw):
    """It ran into a limit, which says nothing about the item and so is no reason to skip it."""


class Script:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.codec: Codec = resolve_name(function.dialect.codec) if function.dialect.codec else Codec()
        self.first_scope: dict[str, str] = {}
        self._log: list[str] = []

    def run(self, items: list[bytes], emits: bool) -> Run:
        raise NotImplementedError

    def emitted(self, documents: list[bytes]) -> Iterator[Emitted]:
        for fields, errors in self.run(documents, emits=True):
            yield Emitted(list(map(int, fields[::3])), fields[1::3], fields[2::3], errors)

    def results(self, calls: list[bytes]) -> list[bytes]:
        """Each call is an array of arguments."""
        return joined(self.run(calls, emits=False))

    def concatenated(self, calls: Calls) -> list[bytes]:
        """Everything in the lists that the calls return."""
        raise NotImplementedError

    def scope_texts(self) -> dict[str, str]:
        """Each variable of the scope as it is now, in any form that shows a change."""
        raise NotImplementedError

    def check_scope(self) -> None:
        """Each worker has a copy, so what a change leads to would depend on how the work was divided."""
        for name, text in self.scope_texts().items() if self.first_scope else ():
            if text != self.first_scope[name]:
                raise JobFailed(
                    f"{self.function.name} changed the `scope` variable {name!r:.80}, which other calls "
                    "may or may not see; use a local variable, or emit what is to be added up"
                )

    def log(self, line: str) -> None:
        if len(self._log) < _LOG_LINES_MAX:
            self._log.append(printable(line))

    def take_log(self) -> list[str]:
        lines, self._log = self._log, []
        return lines


def joined(run: Run) -> list[bytes]:
    results: list[bytes] = []
    for some, errors in run:
        if errors:
            raise Threw(errors[min(errors)], min(errors))
        results += some
    return results


def elements(results: list[bytes]) -> list[bytes]:
    """Everything in these lists."""
    for at, result in enumerate(results):
        if not result.startswith(b"["):
            raise Threw(f"the function must return a list, not {result.decode():.100}", at)
    try:
        return [bytes(each) for result in _decode_lists(array(results)) for each in result]
    except DecodeError:  # Half of a surrogate pair.
        return [to_json(each) for result in results for each in decoded(result)]


def load(function: Function) -> Script:
    module = import_module(f"ringmr_node.frontends.scripts.{function.language}")
    try:
        script: Script = module.Interpreter(function)
        if function.dialect.checks_scope:
            script.first_scope = script.scope_texts()
    except Threw as error:
        raise BadInput(f"{function.name} does not compile: {error}") from None
    return script


def isolation_of(functions: Iterable[Function]) -> str | None:
    """For a call that loads these. JavaScript can change nothing outside its own context."""
    python = [function for function in functions if function.language == "python"]
    return xxh3_128_hexdigest(msgpack.encode(python)) if python else None


def seconds_for(items: Iterable[Sized]) -> float:
    return CALL_SECONDS + sum(map(len, items)) // 10**6


def out_of_time(seconds: float) -> str:
    return f"one call ran past the time limit of {seconds:g} s"


def printable(text: Any) -> str:
    return str(text)[:1000].encode(errors="backslashreplace").decode()


def library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise BadInput(f"this node lacks the package {name}; install ringmr[js] on every node") from None
