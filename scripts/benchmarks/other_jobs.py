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
