"""Jobs that the engine was never tuned to, which show how far its speed carries over.

Each takes one source for each input, with the methods of a ringmr Dataset.
"""

import json
import math
import operator
import re
from collections.abc import Iterable, Iterator
from typing import Any

REQUEST = re.compile(r'"(?P<method>[A-Z]+) (?P<path>\S+)')


def hourly_visitors(log: Any) -> Any:
    def visit(line: str) -> tuple[int, str]:
        return int(line.split(":")[1]), line[: line.index(" ")]

    return log.map(visit).distinct().map(lambda visit: (visit[0], 1)).reduce_by_key(operator.add)


def popular_paths(log: Any) -> Any:
    matches = log.map(REQUEST.search).filter(lambda match: match is not None)
    counts = matches.map(lambda match: (match["path"], 1)).reduce_by_key(operator.add)
    return counts.filter(lambda pair: pair[1] >= 10).sort_by(lambda pair: (-pair[1], pair[0]))


def price_spread(events: Any) -> Any:
    def deviation(moments: tuple[int, int, int]) -> float:
        count, total, squares = moments
        return math.sqrt(count * squares - total * total) / count

    cents = events.map(lambda event: (event["item"], round(100 * event["amount"])))
    moments = cents.map_values(lambda cents: (1, cents, cents * cents))
    return moments.reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2])).map_values(deviation)


def cohorts(events: Any, users: Any) -> Any:
    first_days = events.map(lambda event: (event["user"], event["day"])).reduce_by_key(min)
    regions = users.map(lambda user: (user["user"], user["country"][0]))
    return first_days.join(regions).map(lambda match: (match[1], 1)).reduce_by_key(operator.add)


def trigrams(text: Any) -> Any:
    def trigrams_in(line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            padded = f"^{word}$"
            for at in range(len(padded) - 2):
                yield padded[at : at + 3], 1

    return text.flat_map(trigrams_in).reduce_by_key(operator.add)


def mutual_links(links: Any) -> Any:
    def edges(line: str) -> list[tuple[tuple[int, int], int]]:
        page, *targets = [int(url.rpartition("page")[2]) for url in line.split()]
        return [((min(page, each), max(page, each)), 1 if page < each else 2) for each in targets]

    return links.flat_map(edges).reduce_by_key(operator.or_).filter(lambda edge: edge[1] == 3)


def invoices(sales: Any) -> Any:
    def invoice(sale: dict[str, Any]) -> str:
        net = sale["cents"] * 100 // 119
        return json.dumps(
            {"number": f"{sale['country']}-{sale['id']:08}", "net": net, "tax": sale["cents"] - net}
        )

    return sales.filter(lambda sale: sale["country"] in {"CA", "CD", "CE"}).map(invoice)


def slowest_requests(requests: Any) -> Any:
    def percentile(millis: Iterable[float]) -> float:
        ordered = sorted(millis)
        return ordered[len(ordered) * 95 // 100]

    def client(request: dict[str, Any]) -> tuple[str, int]:
        return (request["client"]["agent"] or "unknown").split("/")[0], request["status"]

    return requests.map(lambda each: (client(each), each["millis"])).group_by_key().map_values(percentile)


def richest_documents(documents: Any) -> Any:
    def variety(line: str) -> tuple[int, tuple[int, int]]:
        number, text = line.split("\t")
        return int(number) % 1000, (len({word for word in text.split() if len(word) > 3}), int(number))

    return documents.map(variety).reduce_by_key(max)


def busiest_weeks(events: Any) -> Any:
    weeks = events.map(lambda event: ((event["user"], (event["day"] - 1) // 7), 1)).reduce_by_key(
        operator.add
    )
    by_user = weeks.map(lambda pair: (pair[0][0], (pair[1], pair[0][1])))
    return by_user.reduce_by_key(lambda a, b: a if a >= b else b).map_values(operator.itemgetter(1))
