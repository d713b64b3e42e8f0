"""A job's functions as the user gave them: checking them, and arranging them as a Flow."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain, starmap
from typing import Any

from ringmr.data.encoding.collectors import Pairs, as_pair
from ringmr.data.encoding.keys import canonical
from ringmr.data.encoding.values import snapshot
from ringmr.data.formats.block_reader import Batch
from ringmr.data.formats.export import keyed
from ringmr.errors import BadInput
from ringmr.model.submission import Shape, Step
from ringmr.operators.calls.caller import current
from ringmr.operators.calls.each import Results
from ringmr.operators.calls.paced import Paced, overlaps, paced
from ringmr.operators.flow import narrow
from ringmr.operators.flow.elements import Items, elements_of
from ringmr.operators.flow.functions import check_runs, checked_result
from ringmr.operators.flow.job_file import definitions, settings
from ringmr.operators.flow.narrow import EachCall, EachItem, emitted
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.flow.steps import Flow, Vertex
from ringmr.operators.reducing.aggregators import AGGREGATORS, aggregator
from ringmr.operators.reducing.reduction import Function, Reducer, Reduction, as_they_are

_ARGUMENTS = {
    "mapper": ("key", "value"),
    "combiner": ("key", "values"),
    "reducer": ("key", "values"),
    "finalize": ("key", "value"),
    "sort_values": ("value",),
    "setup": (),
    "pipeline": ("data",),
}
_OF_ONE_STEP = ("mapper", "combiner", "reducer", "finalize", "sort_values")
_PACE = "concurrency", "rate"
_MAY_YIELD = ("mapper", "reducer")


@dataclass(frozen=True, slots=True)
class Program:
    mapper: Function | Flow | None = None  # With none, records pass through. A Flow is a Dataset's whole job.
    combiner: Function | str | None = None
    reducer: Reducer | None = None
    finalize: Function | None = None
    sort_values: Function | None = None
    setup: Function | None = None
    sort: bool = False
    steps: Sequence[Mapping[str, Any]] | None = None  # Each has a job's functions, and feeds the next.
    pipeline: Function | None = None  # From the input as a Dataset to the result as one.

    def __post_init__(self) -> None:
        for name, arguments in _ARGUMENTS.items():
            given = getattr(self, name)
            if name == "reducer" and isinstance(given, str | Mapping):
                Reduction(given)
            elif name == "combiner" and isinstance(given, str):
                aggregator(given)
            elif given is not None and not isinstance(given, Flow):
                _check_function(name, given, arguments)
        given = [name for name in ("pipeline", "steps", *_OF_ONE_STEP) if getattr(self, name) is not None]
        if len(given) > 1 and (given[0] not in _OF_ONE_STEP or isinstance(self.mapper, Flow)):
            raise BadInput(f"a job cannot have both `{given[0]}` and `{given[1]}`")
        for name in ("combiner", "sort_values"):
            if getattr(self, name) is not None and self.reducer is None:
                raise BadInput(f"a job with `{name}` also needs a `reducer`")
        if self.sort_values and isinstance(self.reducer, Mapping) and "collection" in self.reducer.values():
            raise BadInput('`sort_values` cannot order a "collection" in a dict; sort it in `finalize`')
        if isinstance(self.combiner, str) and not aggregator(self.combiner).keeps_kind:
            raise BadInput(f"{self.combiner!r} cannot be a combiner: applying it twice changes the answer")
        if not isinstance(self.sort, bool):
            raise BadInput(f"`sort` is True or False, not {self.sort!r:.100}")

    @classmethod
    def from_namespace(cls, names: Mapping[str, Any], source: str) -> "Program":
        """The program that a job file defines. Its `source` tells which names it has no other use for."""
        program = cls(**definitions(names, [field.name for field in fields(cls)], source))
        return program.paced(*settings(names, _PACE, source))

    def paced(self, concurrency: int | None, rate: float | None) -> "Program":
        """With these limits on the calls of its mapper."""
        if concurrency is None and rate is None:
            return self
        if not callable(self.mapper):
            raise BadInput(
                "a job's `concurrency` and `rate` are for its mapper, and this one has none; "
                "give them to a step, as in `data.map(fetch, concurrency=32)`"
            )
        return replace(self, mapper=paced(self.mapper, concurrency, rate))

    @property
    def shape(self) -> Shape:
        return self.flow().shape

    def flow(self) -> Flow:
        if isinstance(self.mapper, Flow):
            return self.mapper
        if self.pipeline is not None:
            try:
                result = self.pipeline(Pipeline(Vertex(Step("scan", "scan"), elements_of)))
            except AttributeError as error:
                if not isinstance(error.obj, Pipeline):
                    raise
                raise BadInput(
                    f"`{error.name}` is not a step of a Dataset. `pipeline(data)` only adds steps; "
                    "actions such as `top` and `collect` need a client, from `ringmr.connect()`"
                ) from None
            if not isinstance(result, Pipeline):
                raise BadInput(
                    f"`pipeline(data)` must return a Dataset made from `data`, not {result!r:.100}"
                )
            return Flow.ending_in(self._sorted(result.vertex), any_elements=True)
        last = None
        for step in [self] if self.steps is None else self._steps():
            last = step._after(last)
        assert last
        return Flow.ending_in(self._sorted(last), any_elements=False)

    def setups(self) -> list[Function]:
        """That of the job, and then those of its steps, each once."""
        every = [self, *(self._steps() if self.steps is not None else ())]
        return list(dict.fromkeys(each.setup for each in every if each.setup))

    def prepare(self) -> None:
        for setup in self.setups():
            checked_result("setup", current().call(setup), may_yield=False)

    def _steps(self) -> list["Program"]:
        if not (isinstance(self.steps, list | tuple) and self.steps):
            raise BadInput('`steps` is a list of dicts, such as [{"mapper": words, "reducer": "sum"}]')
        return list(starmap(_step, enumerate(self.steps, 1)))

    def _after(self, before: Vertex | None) -> Vertex:
        mapper = self.mapper if callable(self.mapper) else None
        if isinstance(mapper, Paced):  # A step of its own, so that its calls overlap across batches.
            last = Vertex(Step("scan", ""), partial(_read, None))
            last = before.then("", EachItem(_as_stored, None)) if before else last
            call = EachCall("mapper", narrow.mapped, mapper, may_yield=True)
            last = last.then("map", call, grows=True, reads_ahead=overlaps(mapper))
        elif before is None:
            last = Vertex(Step("scan", "map"), partial(_read, mapper))
        else:
            last = before.then("map", EachItem(_map_again, mapper)) if mapper else before
        if self.reducer is not None:
            if self.reducer == "collection" and self.sort_values:  # An aggregator never sorts.
                reduction = Reduction(as_they_are, sort_values=self.sort_values)
            else:
                reduction = Reduction(self.reducer, self.combiner, self.sort_values)
            last = Vertex(Step("reduce", "reduce"), reduction, (last,))
        return self._sorted(
            last.then("", EachCall("finalize", narrow.finalize, self.finalize)) if self.finalize else last
        )

    def _sorted(self, last: Vertex) -> Vertex:
        return Vertex(Step("sort", "sort"), None, (last,)) if self.sort and last.step.kind != "sort" else last


def _step(number: int, given: Any) -> Program:
    names = (*_OF_ONE_STEP, "setup", "sort", *_PACE)
    try:
        if not isinstance(given, Mapping) or not given:
            raise BadInput(f'a step is a dict such as {{"mapper": words}}, not {given!r:.100}')
        if unknown := [name for name in given if name not in names]:
            raise BadInput(f"{unknown[0]!r:.100} is none of {', '.join(names)}")
        functions = {name: each for name, each in given.items() if name not in _PACE}
        return Program(**functions).paced(*map(given.get, _PACE))
    except BadInput as error:
        raise BadInput(f"step {number}: {error}") from None


def _read(mapper: Function | None, batch: Batch, values: Items) -> Pairs:
    keys = keyed(batch)
    if mapper is None:
        return zip(keys, values, strict=False)
    if current().guards:
        return _mapped_with_care(mapper, zip(keys, values, strict=False))
    if inspect.isgeneratorfunction(mapper):
        return chain.from_iterable(map(mapper, keys, values))
    # Not `map`, which would take a StopIteration from the mapper for the end of the batch.
    return narrow.mapped(mapper, zip(keys, values, strict=False))


def _map_again(mapper: Function, pairs: Items) -> Pairs:
    """A later step's mapper is given what it would read had the earlier step's pairs been stored."""
    if current().guards:
        return _mapped_with_care(mapper, _as_stored(None, pairs))
    return chain.from_iterable(
        emitted(mapper(canonical(key), snapshot(value))) for key, value in map(as_pair, pairs)
    )


def _as_stored(_: None, pairs: Items) -> Pairs:
    return ((canonical(key), snapshot(value)) for key, value in map(as_pair, pairs))


def _mapped_with_care(mapper: Function, pairs: Items) -> Pairs:
    results = Results(current(), None, mapper, tuple, is_iterated=True, names_items=False).of(pairs)
    return chain.from_iterable(emitted(result) for _, result in results)


def _check_function(name: str, function: Any, arguments: tuple[str, ...]) -> None:
    function = function.function if isinstance(function, Paced) else function
    usage = f"`{name}` must be a function of ({', '.join(arguments)})"
    if not callable(function):
        raise BadInput(f"{usage}, not {function!r:.100}")
    check_runs(name, function, may_yield=name in _MAY_YIELD)
    if (
        getattr(function, "__module__", None) == "builtins"
        and function.__name__ in AGGREGATORS
        and arguments[1:]
    ):
        raise BadInput(f'{usage}; for the built-in one, write "{function.__name__}" in quotes')
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:
        return  # Written in C.
    try:
        signature.bind(*arguments)
    except TypeError:
        raise BadInput(f"{usage}, not of {signature}") from None
