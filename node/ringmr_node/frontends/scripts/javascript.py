"""JavaScript, in a QuickJS context that has no way to reach files, the network or the worker."""

from functools import cache
from importlib.resources import files
from typing import Any

from ringmr.data.documents.extended_json import decoded
from ringmr.data.encoding.text import to_json
from ringmr_node.frontends.scripts.script import (
    CALL_SECONDS,
    Calls,
    Function,
    Run,
    Script,
    Stopped,
    joined,
    library,
    out_of_time,
    printable,
    seconds_for,
)
from ringmr_node.frontends.scripts.texts import array

MEMORY_BYTES = 512 << 20


@cache
def _source(package: str, name: str) -> str:
    return (files(package) / name).read_text(encoding="utf-8")


class Interpreter(Script):
    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._quickjs = library("quickjs")
        self._start()

    def _start(self) -> None:
        self._context = self._quickjs.Context()
        self._context.set_memory_limit(MEMORY_BYTES)
        self._driver = self._context.eval(_source(__package__, "driver.js"))
        self._context.eval(_source(self.function.dialect.package, "globals.js"))
        self._usable = True
        source, scope = to_json(self.function.source).decode(), self._readable(self.function.scope)
        self._command(CALL_SECONDS, "load", source, scope, self.function.may_be_body)

    def _readable(self, text: bytes) -> str:
        return self.codec.for_javascript(text).decode()

    def scope_texts(self) -> dict[str, str]:
        return dict(decoded(self._command(seconds_for([self.function.scope]), "scope").encode()))

    def _command(self, seconds: float, *arguments: Any) -> str:
        """Only JSON text crosses, since the binding cuts strings at NUL and refuses lone surrogates."""
        self._context.set_time_limit(seconds)
        try:
            reply: str = self._driver(*arguments)
        except self._quickjs.JSException as error:
            self._usable = False
            message = str(error).partition("\n")[0]
            if message == "InternalError: interrupted":
                message = out_of_time(seconds)
            elif message in ("null", "InternalError: out of memory"):  # With no memory, it throws null.
                doubt = ", or it threw null" if message == "null" else ""
                message = f"it needs more than JavaScript's memory limit of {MEMORY_BYTES >> 20} MiB{doubt}"
            self._context.set_memory_limit(-1)
            self._context.set_time_limit(-1)
            position = self._driver("position")
            del self._driver, self._context
            raise Stopped(printable(message), position) from None
        return reply

    def run(self, items: list[bytes], emits: bool) -> Run:
        return self._run(
            "emit" if emits else "call", self._readable(array(items)), len(items), seconds_for(items)
        )

    def concatenated(self, calls: Calls) -> list[bytes]:
        batch = calls.for_javascript().decode()
        return joined(self._run("concatenate", batch, len(calls), seconds_for([batch])))

    def _run(self, command: str, batch: str, count: int, seconds: float) -> Run:
        if not self._usable:
            self._start()
        done = 0
        while done < count:
            reply = self._command(seconds, command, batch).encode()
            *fields, last = self.codec.from_javascript(reply).split(b"\n")
            done, errors, lines = decoded(last)
            batch = ""
            for line in lines:
                self.log(line)
            yield fields, {index: printable(message) for index, message in errors}
