"""Everyday pipelines of other shapes than those of the main suite.

Each takes one source for each input, with the methods of a ringmr Dataset.
"""

import operator
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

LONG_WORD = re.compile(r"\b[a-z]{7,}\b")


def bigrams(text: Any) -> Any:
    pairs = text.flat_map(lambda line: pairwise(line.split())).map(lambda pair: (pair, 1))
    return pairs.reduce_by_key(operator.add).filter(lambda counted: counted[1] >= 5)


def largest_reply_by_minute(log: Any) -> Any:
    def reply(line: str) -> tuple[str, int]:
        fields = line.split(" ")
        return fields[3][13:18], int(fields[-1])

    return log.filter(lambda line: '"GET ' in line).map(reply).reduce_by_key(max)


def buyers_by_item(events: Any) -> Any:
    purchases = events.map(lambda event: (event["item"], event["user"])).distinct()
    return purchases.map(lambda purchase: (purchase[0], 1)).reduce_by_key(lambda a, b: a + b)


def large_sales_report(sales: Any) -> Any:
    large = sales.filter(lambda sale: sale["cents"] > 90_000 and sale["country"] != "CA")
    ordered = large.sort_by(lambda sale: (-sale["cents"], sale["id"]))
    return ordered.map(lambda sale: f"{sale['id']}\t{sale['customer'].upper()}\t{sale['cents'] / 100:.2f}")


def spending_by_country(events: Any, users: Any) -> Any:
    totals = events.map(lambda event: (event["user"], event["amount"])).reduce_by_key(operator.add)
    countries = users.map(lambda user: (user["user"], user["country"]))
    return totals.join(countries).map(lambda match: (match[1][1], match[1][0])).reduce_by_key(operator.add)


def anagrams(text: Any) -> Any:
    words = text.flat_map(lambda line: line.lower().split()).distinct()
    groups = words.key_by(lambda word: "".join(sorted(word))).group_by_key().map_values(sorted)
    return groups.filter(lambda group: len(group[1]) > 1)


def latency_by_tag(requests: Any) -> Any:
    def timings(request: dict[str, Any]) -> Iterator[tuple[str, tuple[float, int]]]:
        if request["status"] < 500 and request["client"]["agent"] is not None:
            for tag in request["tags"]:
                yield tag, (request["millis"], 1)

    sums = requests.flat_map(timings).reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return sums.map_values(lambda total: total[0] / total[1])


def price_histogram(events: Any) -> Any:
    bins = events.map(lambda event: ((event["day"] // 7, int(event["amount"] // 50)), 1))
    return bins.reduce_by_key(operator.add)


def backlinks(links: Any) -> Any:
    def reversed_links(line: str) -> list[tuple[str, str]]:
        page, *targets = line.split()
        return [(target, page) for target in targets if target != page]

    return links.flat_map(reversed_links).group_by_key().map_values(lambda pages: len(set(pages)))


def long_word_prefixes(text: Any) -> Any:
    words = text.flat_map(LONG_WORD.findall)
    return words.map(lambda word: (word[:3], len(word))).reduce_by_key(operator.add)


def word_lengths(text: Any) -> Any:
    shapes = text.flat_map(lambda line: [(word[0], len(word)) for word in line.split()])
    return shapes.map(lambda shape: (shape, 1)).reduce_by_key(operator.add)


def traffic_by_subnet(log: Any) -> Any:
    def traffic(line: str) -> tuple[str, tuple[int, int]]:
        address, rest = line.split(" ", 1)
        return address.rsplit(".", 1)[0], (1, int(rest.rsplit(" ", 1)[1]))

    return log.map(traffic).reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1]))


def error_rates(requests: Any) -> Any:
    def outcome(request: dict[str, Any]) -> tuple[str, tuple[int, int]]:
        section = request["path"].strip("/").split("/")[0]
        return section, (1 if request["status"] >= 400 or "error" in request else 0, 1)

    counts = requests.map(outcome).reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return counts.filter(lambda pair: pair[1][1] >= 20).map_values(lambda n: round(100 * n[0] / n[1]))


def active_spans(events: Any) -> Any:
    days = events.map(lambda event: (event["user"], (event["day"], event["day"])))
    spans = days.reduce_by_key(lambda a, b: (min(a[0], b[0]), max(a[1], b[1])))
    return spans.map(lambda pair: (pair[1][1] - pair[1][0], 1)).reduce_by_key(operator.add)


def best_customers(sales: Any) -> Any:
    spent = sales.map(lambda sale: ((sale["country"], sale["customer"]), sale["cents"]))
    totals = spent.reduce_by_key(operator.add).map(lambda pair: (pair[0][0], (pair[1], pair[0][1])))
    return totals.group_by_key().map_values(lambda customers: sorted(customers, reverse=True)[:3])


def degrees(edges: Any) -> Any:
    def ends(line: str) -> Iterator[tuple[int, int]]:
        one, other = map(int, line.split())
        if one != other:
            yield one, 1
            yield other, 1

    counted = edges.flat_map(ends).reduce_by_key(lambda a, b: a + b)
    return counted.map(lambda vertex: (vertex[1], 1)).reduce_by_key(lambda a, b: a + b)


def grid_cells(points: Any) -> Any:
    def cell(line: str) -> tuple[int, int]:
        x, y = (float(field) for field in line.split()[:2])
        return int(x / 2.5), int(y / 2.5)

    return points.map(lambda line: (cell(line), 1)).reduce_by_key(operator.add)


def document_frequencies(documents: Any) -> Any:
    words = documents.flat_map(lambda line: set(line.partition("\t")[2].split()))
    return words.map(lambda word: (word, 1)).reduce_by_key(operator.add).filter(lambda pair: pair[1] > 2)


def longest_pauses(events: Any) -> Any:
    def longest(days: Any) -> int:
        return max((later - earlier for earlier, later in pairwise(sorted(days))), default=0)

    return events.map(lambda event: (event["item"], event["day"])).group_by_key().map_values(longest)


def large_purchases_abroad(events: Any, users: Any) -> Any:
    large = events.filter(lambda event: event["amount"] > 950).key_by(lambda event: event["user"])
    abroad = users.filter(lambda user: not user["country"].startswith("A")).key_by(lambda user: user["user"])
    return large.join(abroad).map(lambda match: f"{match[1][0]['id']},{match[0]},{match[1][1]['country']}")
