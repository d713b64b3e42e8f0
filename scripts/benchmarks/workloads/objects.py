"""Workloads that are one function of Datasets. An RDD or a bag is given a Dataset's methods for them."""

import operator
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchmarks import object_jobs as jobs
from benchmarks import other_jobs, untuned_jobs
from benchmarks.inputs import (
    ACCESS_LOG,
    DOCUMENTS,
    EDGES,
    EVENTS,
    EVENTS_CSV,
    EVENTS_PARQUET,
    LINKS,
    POINTS,
    REQUESTS,
    SALES,
    TEXT,
    USERS,
    Input,
)
from benchmarks.workloads.datasets import ThroughDataset
from benchmarks.workloads.shapes import NoFigure, Workload, group_bag, key_of

Function = Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Steps(ThroughDataset):
    build: Function

    def dataset(self, sources: list[Any]) -> Any:
        return self.build(*sources)

    def rdd(self, sources: list[Any]) -> Any:
        return self.build(*map(_Rdd, sources)).rdd

    def bag(self, sources: list[Any]) -> Any:
        return self.build(*map(_Bag, sources)).bag

    loop = dataset


@dataclass(frozen=True, slots=True)
class _Rdd:
    rdd: Any

    def __getattr__(self, name: str) -> Function:
        """PySpark has the same steps in camel case."""
        first, *rest = name.split("_")
        step = getattr(self.rdd, first + "".join(map(str.title, rest)))
        return lambda *arguments: _Rdd(step(*arguments))

    def join(self, other: "_Rdd") -> "_Rdd":
        # By default, each round of a loop would have more partitions than the one before.
        return _Rdd(self.rdd.join(other.rdd, self.rdd.getNumPartitions()))

    def cache(self, in_place: bool) -> "_Rdd":
        return _Rdd(self.rdd.cache())

    def collect(self) -> Any:
        return self.rdd.collect()


@dataclass(frozen=True, slots=True)
class _Bag:
    bag: Any

    def map(self, function: Function) -> "_Bag":
        return _Bag(self.bag.map(function))

    def flat_map(self, function: Function) -> "_Bag":
        return _Bag(self.bag.map(function).flatten())

    def filter(self, function: Function) -> "_Bag":
        return _Bag(self.bag.filter(function))

    def key_by(self, function: Function) -> "_Bag":
        return self.map(lambda element: (function(element), element))

    def distinct(self) -> "_Bag":
        return _Bag(self.bag.distinct())

    def map_values(self, function: Function) -> "_Bag":
        return _Bag(self.bag.starmap(lambda key, value: (key, function(value))))

    def reduce_by_key(self, merge: Function) -> "_Bag":
        folded = self.bag.foldby(key_of, lambda total, pair: (pair[0], merge(total[1], pair[1])))
        return _Bag(folded.map(operator.itemgetter(1)))

    def aggregate_by_key(self, zero: Any, add: Function, merge: Function) -> "_Bag":
        new = partial(deepcopy, zero)
        return _Bag(self.bag.foldby(key_of, lambda state, pair: add(state, pair[1]), new, combine=merge))

    def group_by_key(self) -> "_Bag":
        return _Bag(group_bag(self.bag))

    def join(self, other: "_Bag") -> "_Bag":
        matches = self.bag.join(other.bag.repartition(npartitions=1).map_partitions(list), key_of)
        return _Bag(matches.starmap(lambda right, left: (left[0], (left[1], right[1]))))

    def sort_by(self, key: Function) -> "_Bag":
        raise NoFigure("no sort")

    def cache(self, in_place: bool) -> "_Bag":
        return _Bag(self.bag.persist())

    def collect(self) -> Any:
        return self.bag.compute()


def _of(described: Input, lines: int) -> Input:
    return replace(described, lines_unscaled=lines)


# The sizes give PySpark three to six seconds of work.
OBJECT_WORKLOADS: dict[str, Workload] = {
    "sessions": Steps(build=jobs.sessions, inputs=(ACCESS_LOG,)),
    "sort-dicts": Steps(build=jobs.sort_dicts, inputs=(_of(EVENTS, 400_000),), ordered=True),
    "latest-dict": Steps(build=jobs.latest_dict, inputs=(_of(EVENTS, 1_000_000),)),
    "counters": Steps(build=jobs.counters, inputs=(_of(TEXT, 800_000),)),
    "set-union": Steps(build=jobs.set_union, inputs=(_of(EVENTS, 1_000_000),)),
    "kmeans-step": Steps(build=jobs.kmeans_step, inputs=(POINTS,)),
    "kmeans": Steps(build=jobs.kmeans, inputs=(_of(POINTS, 100_000),)),
    "components": Steps(build=jobs.components, inputs=(EDGES,)),
    "join-dicts": Steps(build=jobs.join_dicts, inputs=(_of(EVENTS, 400_000), _of(USERS, 40_000))),
    "profiles": Steps(build=jobs.profiles, inputs=(_of(EVENTS, 600_000),)),
    "dataclasses": Steps(build=jobs.group_dataclasses, inputs=(_of(EVENTS, 600_000),)),
    "stripes": Steps(build=jobs.stripes, inputs=(_of(TEXT, 400_000),)),
}
OTHER_WORKLOADS: dict[str, Workload] = {
    "bigrams": Steps(build=other_jobs.bigrams, inputs=(_of(TEXT, 400_000),)),
    "largest-reply": Steps(build=other_jobs.largest_reply_by_minute, inputs=(_of(ACCESS_LOG, 2_000_000),)),
    "buyers": Steps(build=other_jobs.buyers_by_item, inputs=(_of(EVENTS, 1_000_000),)),
    "report": Steps(build=other_jobs.large_sales_report, inputs=(SALES,), ordered=True),
    "by-country": Steps(build=other_jobs.spending_by_country, inputs=(EVENTS, USERS)),
    "anagrams": Steps(build=other_jobs.anagrams, inputs=(_of(TEXT, 800_000),)),
    "latency-by-tag": Steps(build=other_jobs.latency_by_tag, inputs=(REQUESTS,)),
    "histogram": Steps(build=other_jobs.price_histogram, inputs=(EVENTS_CSV,)),
    "backlinks": Steps(build=other_jobs.backlinks, inputs=(LINKS,)),
    "prefixes": Steps(build=other_jobs.long_word_prefixes, inputs=(TEXT,)),
    "word-lengths": Steps(build=other_jobs.word_lengths, inputs=(_of(TEXT, 800_000),)),
    "subnets": Steps(build=other_jobs.traffic_by_subnet, inputs=(_of(ACCESS_LOG, 2_000_000),)),
    "error-rates": Steps(build=other_jobs.error_rates, inputs=(REQUESTS,)),
    "active-spans": Steps(build=other_jobs.active_spans, inputs=(EVENTS,)),
    "best-customers": Steps(build=other_jobs.best_customers, inputs=(SALES,)),
    "degrees": Steps(build=other_jobs.degrees, inputs=(_of(EDGES, 2_000_000),)),
    "grid": Steps(build=other_jobs.grid_cells, inputs=(_of(POINTS, 1_500_000),)),
    "frequencies": Steps(build=other_jobs.document_frequencies, inputs=(DOCUMENTS,)),
    "pauses": Steps(build=other_jobs.longest_pauses, inputs=(EVENTS_PARQUET,)),
    "abroad": Steps(build=other_jobs.large_purchases_abroad, inputs=(EVENTS, USERS)),
}
UNTUNED_WORKLOADS: dict[str, Workload] = {
    "visitors": Steps(build=untuned_jobs.hourly_visitors, inputs=(_of(ACCESS_LOG, 2_000_000),)),
    "popular-paths": Steps(
        build=untuned_jobs.popular_paths, inputs=(_of(ACCESS_LOG, 2_000_000),), ordered=True
    ),
    "price-spread": Steps(build=untuned_jobs.price_spread, inputs=(EVENTS_CSV,)),
    "cohorts": Steps(build=untuned_jobs.cohorts, inputs=(EVENTS, USERS)),
    "trigrams": Steps(build=untuned_jobs.trigrams, inputs=(_of(TEXT, 400_000),)),
    "mutual-links": Steps(build=untuned_jobs.mutual_links, inputs=(LINKS,)),
    "invoices": Steps(build=untuned_jobs.invoices, inputs=(SALES,)),
    "percentiles": Steps(build=untuned_jobs.slowest_requests, inputs=(REQUESTS,)),
    "variety": Steps(build=untuned_jobs.richest_documents, inputs=(DOCUMENTS,)),
    "busiest-weeks": Steps(build=untuned_jobs.busiest_weeks, inputs=(EVENTS_PARQUET,)),
}
