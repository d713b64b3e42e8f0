"""Jobs whose values are objects, or that iterate. Every engine runs these very functions.

Each takes one source for each input, with the methods of a ringmr Dataset.
"""

import operator
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

Record = dict[str, Any]

LOG_LINE = re.compile(r'(\S+) - - \[\d+/\w+/\d+:(\d+):(\d+):(\d+) \+0000\] "GET (\S+) HTTP/1.1" (\d+) (\d+)')
SESSION_GAP_SECONDS = 1800
DIMENSIONS = 16
CLUSTERS = 8
ROUNDS = 5


def sessions(log: Any) -> Any:
    def visits(line: str) -> Iterator[tuple[str, tuple[int, str]]]:
        if match := LOG_LINE.match(line):
            address, hour, minute, second, path, _, _ = match.groups()
            yield address, (int(hour) * 3600 + int(minute) * 60 + int(second), path)

    def first_pages(visits: Iterable[tuple[int, str]]) -> list[str]:
        pages, last = [], None
        for second, path in sorted(visits):
            if last is None or second - last > SESSION_GAP_SECONDS:
                pages.append(path)
            last = second
        return pages

    return log.flat_map(visits).group_by_key().map_values(first_pages)


def sort_dicts(events: Any) -> Any:
    return events.sort_by(lambda event: (event["day"], event["user"], event["id"]))


def latest_dict(events: Any) -> Any:
    def later(one: Record, other: Record) -> Record:
        return one if (one["day"], one["id"]) > (other["day"], other["id"]) else other

    return events.map(lambda event: (event["user"], event)).reduce_by_key(later)


def counters(text: Any) -> Any:
    """How long the words are, by the first letter of their line."""
    return text.map(lambda line: (line[0], Counter(map(len, line.split())))).reduce_by_key(operator.add)


def set_union(events: Any) -> Any:
    return events.map(lambda event: (event["user"], {event["day"]})).reduce_by_key(lambda a, b: a | b)


def _vector(line: str) -> Any:
    return np.array(line.split(), float)


def _moved(points: Any, centres: Any) -> Any:
    """The mean of the points that are nearest to each centre."""
    nearest = points.map(lambda point: (int(((centres - point) ** 2).sum(axis=1).argmin()), (point, 1)))
    sums = nearest.reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return sums.map_values(lambda total: total[0] / total[1])


def _first_centres() -> Any:
    return np.random.default_rng(0).uniform(25, 75, (CLUSTERS, DIMENSIONS))


def kmeans_step(lines: Any) -> Any:
    return _moved(lines.map(_vector), _first_centres())


def kmeans(lines: Any) -> Any:
    points, centres = lines.map(_vector).cache(in_place=True), _first_centres()
    for _ in range(ROUNDS - 1):
        centres = centres.copy()
        for number, centre in _moved(points, centres).collect():
            centres[number] = centre
    return _moved(points, centres)


def components(edges: Any) -> Any:
    """Each vertex takes the least label among its own and its neighbours', round after round."""

    def both_ways(line: str) -> list[tuple[int, int]]:
        one, other = map(int, line.split())
        return [(one, other), (other, one)]

    def offers(match: tuple[int, tuple[set[int], int]]) -> list[tuple[int, int]]:
        vertex, (neighbours, label) = match
        return [(each, label) for each in (vertex, *neighbours)]

    graph = edges.flat_map(both_ways).group_by_key().map_values(set).cache(in_place=True)
    labels = graph.map(lambda pair: (pair[0], pair[0]))
    for _ in range(ROUNDS):
        labels = graph.join(labels).flat_map(offers).reduce_by_key(min)
    return labels


def join_dicts(events: Any, users: Any) -> Any:
    matches = events.map(lambda event: (event["user"], event)).join(
        users.map(lambda user: (user["user"], user))
    )
    return matches.map(lambda match: match[1][0] | match[1][1])


def profiles(events: Any) -> Any:
    def add(profile: Record, event: Record) -> Record:
        profile["events"] += 1
        profile["largest"] = max(profile["largest"], event["amount"])
        profile["days"].add(event["day"])
        return profile

    def merge(one: Record, other: Record) -> Record:
        return {
            "events": one["events"] + other["events"],
            "largest": max(one["largest"], other["largest"]),
            "days": one["days"] | other["days"],
        }

    zero = {"events": 0, "largest": 0.0, "days": set()}
    return events.map(lambda event: (event["user"], event)).aggregate_by_key(zero, add, merge)


@dataclass
class Purchase:
    id: int
    day: int
    item: str
    amount: float


def group_dataclasses(events: Any) -> Any:
    def purchase(event: Record) -> tuple[str, Purchase]:
        return event["user"], Purchase(event["id"], event["day"], event["item"], event["amount"])

    def last_items(purchases: Iterable[Purchase]) -> list[str]:
        return [each.item for each in sorted(purchases, key=lambda each: (each.day, each.id))[-3:]]

    return events.map(purchase).group_by_key().map_values(last_items)


def stripes(text: Any) -> Any:
    """For each word, how often each other word follows it."""

    def followers(line: str) -> Iterator[tuple[str, dict[str, int]]]:
        for word, following in pairwise(line.split()):
            yield word, {following: 1}

    def add(counts: dict[str, int], more: dict[str, int]) -> dict[str, int]:
        for word, count in more.items():
            counts[word] = counts.get(word, 0) + count
        return counts

    return text.flat_map(followers).reduce_by_key(add).map_values(lambda counts: max(counts.values()))
