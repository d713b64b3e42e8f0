"""Running a job in the calling process."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from ringmr.context import job_context
from ringmr.data.encoding.collectors import Collector, as_pair
from ringmr.data.encoding.keys import canonical, sorted_positions
from ringmr.data.encoding.values import snapshot
from ringmr.data.formats.block_reader import Batch
from ringmr.errors import BadInput, JobFailed
from ringmr.model.calls import check_guards
from ringmr.model.demand import demand_of
from ringmr.model.reports import Failure
from ringmr.model.submission import Code
from ringmr.model.variables import Mask, checked_variables
from ringmr.operators.calls.caller import Caller, calling
from ringmr.operators.exchange.combiner_check import check_combiner
from ringmr.operators.exchange.joining import joined
from ringmr.operators.failures import describe
from ringmr.operators.flow.batch_step import passing_steps, types_after
from ringmr.operators.flow.elements import Items, as_records
from ringmr.operators.flow.functions import all_awaited
from ringmr.operators.flow.narrow import Place, Stream, Transform
from ringmr.operators.flow.program import Program
from ringmr.operators.flow.steps import Flow, guarded_flow
from ringmr.operators.reducing.ranking import sorted_by
from ringmr.operators.reducing.reduction import Reduction
from ringmr.shipping.code import LoadedCode, code_of_file

Records = Callable[[], Iterable[Batch]]  # Reads the input anew, in batches of one.


def run_inline(
    pairs: Iterable[tuple[Any, Any]],
    *,
    file: str | Path | None = None,
    params: Mapping[str, Any] | None = None,
    concurrency: int | None = None,
    rate: float | None = None,
    retries: int = 0,
    max_errors: int = 0,
    env: Mapping[str, str] | None = None,
    cpus: float | None = None,
    gpus: float | None = None,
    **functions: Any,
) -> list[Any]:
    """Run a job over (key, value) pairs with no ring, and return its pairs.

    Takes the functions of `Ring.submit`, with `sort`, `steps` and `pipeline`, or a job file.
    """
    if file and (extra := [name for name, given in functions.items() if given and name != "sort"]):
        raise BadInput(f"give a job as `file` or as functions, not as both `file` and `{extra[0]}`")
    demand_of(cpus, gpus)  # Checked as on a ring, though this process keeps what it has.
    listed = list(map(as_pair, pairs))
    code = replace(code_of_file(file) if file else Code(), params=dict(params or {}))
    code = replace(code, concurrency=concurrency, rate=rate, retries=retries, max_errors=max_errors)
    with variables_set(env or {}):
        return run_code(
            code, lambda: (Batch(0, [key], [snapshot(value)]) for key, value in listed), functions
        ).result


@contextmanager
def variables_set(env: Mapping[str, str]) -> Iterator[None]:
    """In this process, for a while. A failure shows none of their values."""
    mask, before = Mask(checked_variables(env).values()), {name: os.environ.get(name) for name in env}
    os.environ.update(env)
    try:
        yield
    except JobFailed as error:
        if not mask:
            raise
        message, traceback = mask.text(error.message), mask.text(error.traceback)
        record = mask.data(error.record)
        raise JobFailed(message, traceback, error.file, error.line, record, error.is_null) from None
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


class Outcome(NamedTuple):
    result: list[Any]
    counters: dict[str, int | float]
    bad_records: list[Failure]


def run_code(code: Code, records: Records, functions: dict[str, Any], as_stored: bool = False) -> Outcome:
    """With `as_stored`, elements that are not pairs are given a key."""
    check_guards(code.retries, code.max_errors)
    loaded = LoadedCode(code)
    with job_context(code.params) as counters, loaded.active():
        run, tracker = None, _Tracker()
        try:
            program = (
                loaded.load()
                if code.source is not None
                else Program(**functions).paced(code.concurrency, code.rate)
            )
            if code.source is not None and functions.get("sort"):
                program = dataclasses.replace(program, sort=True)
            with calling(caller := Caller(tracker, code.retries, code.max_errors)):
                program.prepare()
                flow = guarded_flow(program.flow(), sorted_by)
                caller.steps, run = flow.actions, _Run(flow, records, tracker)
                with all_awaited():
                    result = run.result()
            result = list(as_records(iter(result))) if as_stored and flow.any_elements else result
            return Outcome(result, counters, caller.bad_records)
        except Exception as error:
            if isinstance(error, JobFailed) or (run is None and isinstance(error, BadInput)):
                raise
            file, line, record = tracker.mark()
            is_null = record is None and line is not None
            raise JobFailed(*describe(error), file, line, record, is_null) from error


class _Tracker:
    def __init__(self) -> None:
        # A file, a line, and the value being mapped or the key being reduced.
        self.reached: tuple[str | None, int | None, Any] = None, None, None
        self.shown: tuple[str | None, int | None, Any] | None = None
        self.beats = 0

    def mark(self) -> tuple[str | None, int | None, Any]:
        return self.shown or self.reached

    def blame(self, message: str, traceback: str = "") -> Failure:
        return Failure(message, traceback, *self.mark())

    def expect_overlap(self) -> None: ...


def _in_key_order(pairs: list[Any]) -> list[Any]:
    return [pairs[at] for at in sorted_positions([key for key, _ in pairs])]


class _Run:
    """The steps of a Flow, with dicts for shuffles."""

    def __init__(self, flow: Flow, records: Records, tracker: _Tracker) -> None:
        self._tracker = tracker
        self._flow = flow
        self._passing = passing_steps(replace(flow.shape, result="elements"))
        self._records = records
        self._shuffled: dict[tuple[int, Reduction | None], list[Any]] = {}

    def result(self) -> list[Any]:
        last = len(self._flow.actions) - 1
        if self._flow.any_elements:
            return [snapshot(element) for element in self._stream(last).checked()]
        return self._collected(last)

    def _collected(self, index: int, reduction: Reduction | None = None) -> list[Any]:
        if (index, reduction) not in self._shuffled:
            rows, pairs = reduction.rows() if reduction else Collector(), self._stream(index).checked()
            while rows.take(pairs, 1):
                rows.keys[-1] = canonical(rows.keys[-1])
            self._shuffled[index, reduction] = list(zip(rows.keys, rows.values, strict=True))
        return [(key, snapshot(value)) for key, value in self._shuffled[index, reduction]]

    def _partitions(self, index: int) -> Iterator[Stream] | None:
        """A stream for each task of a repartition, if the step runs in those."""
        steps, fused = self._flow.shape.steps, list[Transform]()
        while steps[index].kind == "narrow":
            fused.insert(0, self._flow.actions[index])
            (index,) = steps[index].parents
        if (step := steps[index]).kind != "repartition":
            return None

        def streams() -> Iterator[Stream]:
            elements = [element for _, element in self._collected(step.parents[0])]
            for task in range(step.count):
                stream = Stream([elements[task :: step.count]], lambda _: ((), None))
                for transform in fused:
                    stream = transform(stream)
                yield stream

        return streams()

    def _stream(self, index: int) -> Stream:
        step = self._flow.shape.steps[index]
        if partitions := self._partitions(index):
            return Stream((each.checked() for each in partitions), lambda _: ((), None))
        if step.kind in ("narrow", "limit"):
            source = self._stream(step.parents[0])
            known, stream = source.known, cast(Stream, self._flow.actions[index](source))
            stream.known = types_after(stream, known, index, self._passing, self._flow.shape)
            return stream
        record: object = None
        parent: tuple[int, Stream] | None = None

        def runs() -> Iterator[Iterable[Any]]:
            nonlocal record, parent
            if step.kind == "union":
                for parent in enumerate(map(self._stream, step.parents)):
                    yield parent[1].checked()
            else:
                for record, run in self._runs(index):  # noqa: B007
                    yield run

        def place(asker: Transform) -> Place:
            if parent is None:
                return (), record
            branch, within = parent[1].place(asker)
            return (*branch, parent[0]), within

        return Stream(runs(), place)

    def _runs(self, index: int) -> Iterator[tuple[object, Iterable[Any]]]:
        """The items that come from each record or key, after its position or the key."""
        step, action = self._flow.shape.steps[index], self._flow.actions[index]
        if step.kind == "scan":
            for position, batch in enumerate(self._records()):
                self._tracker.reached = batch.path, batch.line or None, batch.values[0]
                yield position, action(batch._replace(position=position), iter(batch.values))
            self._tracker.reached = None, None, self._tracker.reached[2]
        elif step.kind == "sort":
            yield from enumerate([pair] for pair in _in_key_order(self._collected(step.parents[0])))
        else:
            groups: dict[Any, tuple[list[Any], ...]] = {}
            for side, parent in enumerate(step.parents):
                for key, value in self._collected(parent, action):
                    groups.setdefault(key, tuple([] for _ in step.parents))[side].append(value)
            if action:
                check_combiner(action, ((key, sides[0]) for key, sides in groups.items()))
            for key, sides in groups.items():
                self._tracker.reached = None, None, key
                if action:
                    yield key, _reduced(action, key, sides[0])
                elif step.kind == "join":
                    yield key, joined([(key, sides)], step.optional)
                else:
                    yield key, [(key, sides)]


def _reduced(reduction: Reduction, key: Any, values: list[Any]) -> Items:
    if not callable(reduction.reducer) or (reduction.combiner and len(values) > 1):
        values = [reduction.combine(key, values)]
    if reduction.sort_values:
        values = sorted_by(reduction.sort_values, values)
    return reduction.reduce([key], [values])
