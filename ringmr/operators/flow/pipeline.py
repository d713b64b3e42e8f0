"""The lazy half of a Dataset: each method adds steps to a graph, and runs nothing."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from copy import copy, deepcopy
from functools import partial
from operator import itemgetter
from typing import Any, Literal, Self, get_args

from msgspec.structs import replace

from ringmr.data.encoding.text import as_text
from ringmr.errors import BadInput
from ringmr.model.calls import check_pace
from ringmr.model.demand import demand_of
from ringmr.model.submission import PARTITIONS_MAX, ResultUse, Step
from ringmr.operators.calls.paced import overlaps, paced
from ringmr.operators.flow import folding, narrow
from ringmr.operators.flow.batch_step import BatchFormat, EachBatch
from ringmr.operators.flow.descending import inverted
from ringmr.operators.flow.earlier_steps import limited, may_read_ahead
from ringmr.operators.flow.elements import Items
from ringmr.operators.flow.functions import check_runs
from ringmr.operators.flow.narrow import EachCall, EachItem, JobsWholeTask, Sampling, SortKey, WholeTask
from ringmr.operators.flow.numbering import Numbering
from ringmr.operators.flow.steps import Vertex
from ringmr.operators.reducing.aggregators import AGGREGATORS, Aggregators
from ringmr.operators.reducing.reduction import Function, Reduction, TwoAtATime, as_they_are

How = Literal["inner", "left", "right", "outer", "semi", "anti"]
_OPTIONAL_SIDES = {"inner": (0, 1), "left": (1,), "right": (0,), "outer": ()}
# The steps that can use a generator. After a `map`, a later one may iterate it.
_MAY_YIELD = ("map", "map_values", "flat_map", "flat_map_values", "map_partitions")
_COUNT_MAX = 1 << 62  # No Dataset has more elements, and a message holds only 64 bits.


class Pipeline:
    result_use: ResultUse = "either"

    def __init__(self, vertex: Vertex) -> None:
        self.vertex = vertex

    def __repr__(self) -> str:
        return f"<ringmr Dataset: {self._steps_text()}>"

    def _steps_text(self) -> str:
        names = [each.step.name for each in self.vertex.graph() if each.step.name]
        return ", ".join(names if len(names) < 12 else ["...", *names[-10:]])

    def _at(self, vertex: Vertex) -> Self:
        derived = copy(self)
        derived.vertex = vertex
        return derived

    def _read_as(self, use: ResultUse) -> Self:
        derived = copy(self)
        derived.result_use = use
        return derived

    def _each(self, name: str, wrap: Function, argument: Any) -> Self:
        return self._at(self.vertex.then(name, EachItem(wrap, argument)))

    def _calling(
        self,
        name: str,
        wrap: Function,
        function: Function,
        concurrency: int | None,
        rate: float | None,
        grows: bool = False,
    ) -> Self:
        function = paced(_function(name, function), concurrency, rate)
        call = EachCall(name, wrap, function, may_yield=name in _MAY_YIELD)
        return self._at(self.vertex.then(name, call, grows, overlaps(function)))

    def _jobs_whole(self, name: str, function: Function, reads_ahead: bool = False) -> Self:
        return self._at(self.vertex.then(name, JobsWholeTask(function), grows=True, reads_ahead=reads_ahead))

    def _whole(self, name: str, function: Function) -> Self:
        return self._at(self.vertex.then(name, WholeTask(function)))

    def _needing(self, cpus: float | None, gpus: float | None) -> Self:
        """With that demand on the step that was just added."""
        last = self.vertex
        return self._at(Vertex(replace(last.step, demand=demand_of(cpus, gpus)), last.action, last.parents))

    def _reduced(self, name: str, reduction: Reduction) -> Self:
        return self._at(Vertex(Step("reduce", name), reduction, (self.vertex,)))

    def _with(self, step: Step, others: Sequence["Pipeline"]) -> Self:
        for other in others:
            if not isinstance(other, Pipeline):
                raise BadInput(f"`{step.name}` takes another Dataset, not {other!r:.100}")
        return self._at(Vertex(step, None, (self.vertex, *(other.vertex for other in others))))

    def map(
        self,
        function: Function,
        *,
        concurrency: int | None = None,
        rate: float | None = None,
        cpus: float | None = None,
        gpus: float | None = None,
    ) -> Self:
        """`function(element)` in place of each element.

        The function may be async. Each worker has up to `concurrency` calls under way, and the whole ring
        starts up to `rate` calls a second. The results keep the input's order. Each task gets `cpus` of a
        node's workers, and `gpus` of its devices.
        """
        return self._calling("map", map, function, concurrency, rate)._needing(cpus, gpus)

    def flat_map(
        self,
        function: Function,
        *,
        concurrency: int | None = None,
        rate: float | None = None,
        cpus: float | None = None,
        gpus: float | None = None,
    ) -> Self:
        """All that `function(element)` yields or lists, in place of each element."""
        return self._calling("flat_map", narrow.flat_map, function, concurrency, rate, grows=True)._needing(
            cpus, gpus
        )

    def filter(
        self, function: Function, *, concurrency: int | None = None, rate: float | None = None
    ) -> Self:
        """The elements for which `function(element)` is true."""
        return self._calling("filter", filter, function, concurrency, rate)

    def map_partitions(
        self, function: Function, *, cpus: float | None = None, gpus: float | None = None
    ) -> Self:
        """All that `function(iterator)` yields or lists. It is called once for each task's elements."""
        return self._jobs_whole(
            "map_partitions", _function("map_partitions", function), reads_ahead=True
        )._needing(cpus, gpus)

    def map_batches(
        self,
        function: Function,
        format: BatchFormat = "arrow",
        size: int | None = None,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        concurrency: int | None = None,
        rate: float | None = None,
        cpus: float | None = None,
        gpus: float | None = None,
    ) -> Self:
        """All that `function(batch, *args, **kwargs)` returns or yields, given `size` rows at a time.

        A batch is a pyarrow RecordBatch, a pandas or Polars DataFrame, or a dict of NumPy arrays. A class is
        made once in each worker, with `args` and `kwargs`, and then called with each batch.
        """
        check_pace(concurrency, rate)
        action = EachBatch(function, format, size, args, {} if kwargs is None else kwargs, concurrency, rate)
        step = Step("narrow", "map_batches", grows=True, reads_ahead=(concurrency or 1) > 1)
        return self._at(Vertex(step, action, (self.vertex,)))._needing(cpus, gpus)

    def map_values(
        self, function: Function, *, concurrency: int | None = None, rate: float | None = None
    ) -> Self:
        """`(key, function(value))` for each pair."""
        return self._calling("map_values", narrow.map_values, function, concurrency, rate)

    def flat_map_values(
        self, function: Function, *, concurrency: int | None = None, rate: float | None = None
    ) -> Self:
        """`(key, each)` for all that `function(value)` yields or lists."""
        return self._calling(
            "flat_map_values", narrow.flat_map_values, function, concurrency, rate, grows=True
        )

    def key_by(
        self, function: Function, *, concurrency: int | None = None, rate: float | None = None
    ) -> Self:
        """`(function(element), element)` for each element."""
        return self._calling("key_by", narrow.key_by, function, concurrency, rate)

    def keys(self) -> Self:
        """The key of each pair."""
        return self._each("keys", narrow.field, 0)

    def values(self) -> Self:
        """The value of each pair."""
        return self._each("values", narrow.field, 1)

    def sample(self, fraction: float, seed: int | None = None) -> Self:
        """Each element with that probability. Every action on the result sees the same ones."""
        if isinstance(fraction, bool) or not (isinstance(fraction, int | float) and 0 <= fraction <= 1):
            raise BadInput(f"`sample` takes a fraction from 0 to 1, not {fraction!r:.100}")
        earlier = sum(isinstance(each.action, Sampling) for each in self.vertex.graph())
        sampling = Sampling(fraction, secrets.randbits(64) if seed is None else seed, earlier)
        # A sort by one key keeps the order, and gives each element a position of its own again.
        placed = self.sort_by(_no_key) if may_read_ahead(self.vertex) else self
        return self._at(placed.vertex.then("sample", sampling))

    def limit(self, count: int) -> Self:
        """The first `count` elements. Reading stops once there are enough."""
        if natural("limit", count) == 0:  # Only by reading an element does a job learn its columns.
            return self.limit(1)._each("", narrow.dropped, None)
        return self._at(limited(self.vertex, min(count, _COUNT_MAX)))

    def zip_with_index(self) -> Self:
        """`(element, index)` for each element, counting from 0."""
        return self._numbered("zip_with_index")._each("", map, itemgetter(1, 0))

    def _numbered(self, name: str) -> Self:
        """`(index, element)`. A sort by one key keeps the order, and tells each task where it begins."""
        keyed = self._each("", narrow.with_key, None)
        return self._at(Vertex(Step("sort", name), None, (keyed.vertex,)).then("", Numbering()))

    def repartition(self, count: int) -> Self:
        """The elements dealt out in turn to `count` tasks, which run the steps that follow."""
        if type(count) is not int or not 1 <= count <= PARTITIONS_MAX:
            raise BadInput(
                f"`repartition` takes a whole number from 1 to {PARTITIONS_MAX:,}, not {count!r:.100}"
            )
        step = Step("repartition", "repartition", count=count)
        return self._at(Vertex(step, None, (self._numbered("").vertex,)))

    def _first(self, count: int) -> Self:
        return self.limit(natural("take", count))

    def pipe(
        self,
        command: str | Sequence[str],
        env: dict[str, str] | None = None,
        *,
        ok_codes: Collection[int] = (0,),
    ) -> Self:
        """The lines that a program prints when given each element as a line. A str goes through the shell.

        An exit status other than 0 fails the job, unless it is one of `ok_codes`.
        """
        if not (isinstance(ok_codes, Collection) and all(type(code) is int for code in ok_codes)):
            raise BadInput(f"`ok_codes` is a list of exit statuses, such as [0, 1], not {ok_codes!r:.100}")
        return self._jobs_whole("pipe", partial(_piped, command, env, ok_codes=tuple(ok_codes)))

    def union(self, *others: "Pipeline") -> Self:
        """These elements and then the others', duplicates included."""
        return self._with(Step("union", "union"), others)

    def reduce_by_key(self, reducer: Function | Aggregators) -> Self:
        """One pair for each key, by an aggregator or by an associative function of two values."""
        if (
            getattr(reducer, "__module__", None) == "builtins"
            and getattr(reducer, "__name__", "") in AGGREGATORS
        ):
            reducer = reducer.__name__  # type: ignore[union-attr]
        if isinstance(reducer, str | dict):
            return self._reduced("reduce_by_key", Reduction(reducer))
        fold = TwoAtATime(_function("reduce_by_key", reducer))
        return self._reduced("reduce_by_key", Reduction(fold, fold))

    def aggregate_by_key(self, zero: Any, add: Function, merge: Function) -> Self:
        """One pair for each key. `add(state, value)` folds values into a copy of `zero`.

        Each task folds its own values, and `merge(state, state)` joins those states in input order.
        """
        fold = folding.Fold(
            deepcopy(zero), *(folding.awaiting(_function("aggregate_by_key", each)) for each in (add, merge))
        )
        tagged = self._each("", folding.as_values, None)
        return tagged._reduced("aggregate_by_key", Reduction(fold.reduce, fold.combine))

    def group_by_key(self, sort_values: Function | None = None) -> Self:
        """`(key, values)` for each key, in input order or by `sort_values`. A large group stays on disk."""
        order = sort_values and _function("group_by_key", sort_values)
        return self._reduced("group_by_key", Reduction(as_they_are, sort_values=order))

    def group_by(
        self, function: Function, *, concurrency: int | None = None, rate: float | None = None
    ) -> Self:
        """`(function(element), elements)` for each value of the function."""
        return self.key_by(function, concurrency=concurrency, rate=rate).group_by_key()

    def distinct(self, key: Function | None = None) -> Self:
        """Each element once, or the first with each `key(element)`. Either must be fit to be a key."""
        if key is not None:
            keyed = self._at(
                self.vertex.then("", EachCall("distinct", narrow.key_by, _function("distinct", key)))
            )
            return keyed._reduced("distinct", Reduction(_earliest, _earliest))._each("", narrow.field, 1)
        return (
            self._each("", narrow.with_value, 1)
            ._reduced("distinct", Reduction("max"))
            ._each("", narrow.field, 0)
        )

    def join(self, other: "Pipeline", how: How = "inner", *, broadcast: bool | None = None) -> Self:
        """`(key, (value, other's value))` for each match, with None for a side that `how` lets be missing.

        "semi" gives this side's pairs that have a match, and "anti" those that have none.

        A side that is known to be small is sent to every task in place of a shuffle. `broadcast` overrides
        that choice, for `other` or, in a right join, for this side.
        """
        if how not in get_args(How):
            raise BadInput(f"`how` is one of {', '.join(get_args(How))}, not {how!r:.100}")
        if how in ("semi", "anti") and isinstance(other, Pipeline):
            keys = (
                other._each("", narrow.field, 0)
                ._each("", narrow.with_value, 1)
                ._reduced("", Reduction("max"))
            )
            return self.join(keys, "left", broadcast=broadcast)._each("", _matched, how == "semi")
        if broadcast and how == "outer":
            raise BadInput("an outer join cannot broadcast: no task would know which keys found no match")
        step = Step("join", "join", grows=True, optional=_OPTIONAL_SIDES.get(how, ()), broadcast=broadcast)
        return self._with(step, [other])

    def cogroup(self, *others: "Pipeline") -> Self:
        """`(key, (values, other's values, ...))` for each key that any side has."""
        return self._with(Step("cogroup", "cogroup"), others)

    def sort_by(self, key: Function, reverse: bool = False) -> Self:
        """The elements in the order that `sorted` would give them. `key(element)` must be a valid key."""
        wrap = narrow.key_by_descending if reverse else narrow.key_by
        keyed = self.vertex.then("", SortKey("sort_by", wrap, _function("sort_by", key)))
        return self._at(Vertex(Step("sort", "sort_by"), None, (keyed,)))._each("", narrow.field, 1)

    def sort_by_key(self, reverse: bool = False) -> Self:
        """Pairs in the order of their keys."""
        if reverse:
            return self.sort_by(narrow.key_of, reverse=True)
        return self._at(Vertex(Step("sort", "sort_by_key"), None, (self.vertex,)))

    def _counted(self) -> Self:
        return self._whole("count", narrow.counted)._as_one("sum")

    def _largest(self, count: int, key: Function | None) -> Self:
        choose = partial(narrow.largest, natural("top", count), key and _function("top", key))
        gathered = (
            self._whole("top", choose)._each("", narrow.with_key, None)._reduced("", Reduction(as_they_are))
        )
        return gathered._each("", narrow.field, 1)._each("top", narrow.flat_map, choose)

    def _as_one(self, reducer: Function | str) -> Self:
        """At most one element: all of them, reduced."""
        return self._each("", narrow.with_key, None).reduce_by_key(reducer)._each("", narrow.field, 1)


def _function(method: str, given: Any) -> Function:
    if not callable(given):
        raise BadInput(f"`{method}` takes a function, not {given!r:.100}")
    check_runs(method, given, may_yield=method in _MAY_YIELD)
    return given  # type: ignore[no-any-return]


def natural(method: str, given: Any) -> int:
    if not isinstance(given, int) or given < 0:
        raise BadInput(f"`{method}` takes a whole number, 0 or more, not {given!r:.100}")
    return given


def _no_key(element: Any) -> None:
    return None


def _inverted(key: Function, element: Any) -> Any:
    """The code that is kept with failed jobs of the first release names this."""
    return inverted(key(element))


def _piped(
    command: str | Sequence[str],
    environment: dict[str, str] | None,
    elements: Items,
    ok_codes: Collection[int] = (),
) -> Items:
    from ringmr.operators.flow.piping import piped_text

    return piped_text(command, map(_line, elements), environment, ok_codes)


def _line(element: Any) -> str:
    text = element if type(element) is str else as_text(element)
    return text if isinstance(text, str) else text.decode(errors="surrogateescape")


def _earliest(key: Any, values: Sequence[Any]) -> Any:
    return next(iter(values))


def _matched(is_wanted: bool, items: Items) -> Items:
    """Of a left join's results, the left pairs that have a match, or those that have none."""
    return ((key, value) for key, (value, match) in items if (match is not None) == is_wanted)
