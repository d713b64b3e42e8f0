"""Views, and jobs in JavaScript beside the same job in Python."""

import json
import random
import statistics
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import Settings, suite

DOCUMENTS = 1_000_000
CITIES = 1000
QUERIES = 100
VIEW = {"map": "function (doc) { emit([doc.city, doc.day], doc.amount) }", "reduce": "_sum"}
MONGODB = {
    "map": "function () { emit(this.city, this.amount) }",
    "reduce": "function (key, values) { return Array.sum(values) }",
}
RIAK = [
    {"map": {"source": "function (object) { return [Riak.mapValuesJson(object)[0].amount] }"}},
    {"reduce": {"name": "Riak.reduceSum"}},
]

Post = Callable[[str, object], Any]


def _document(rng: random.Random) -> dict[str, Any]:
    city, day, amount = f"city {rng.randrange(CITIES):03}", rng.randrange(365), rng.randrange(1000)
    return {"city": city, "day": day, "amount": amount, "status": "paid", "tags": ["web", "gift"]}


def _by_city(key: str, document: dict[str, Any]) -> Any:
    yield document["city"], document["amount"]


def _views(report: Report, bucket: Any, post: Post, totals: Counter[str], count: int) -> None:
    rng, cities = random.Random(2), sorted(totals)
    bucket.views.define("d", {"v": VIEW})

    def query(**parameters: Any) -> Any:
        return post("/buckets/orders/_design/d/_view/v", parameters)["rows"]

    def reduce_a_range() -> None:
        low, high = sorted(rng.sample(range(len(cities)), 2))
        (row,) = query(startkey=[cities[low]], endkey=[cities[high]])
        report.expect("a range's sum", row["value"], sum(map(totals.__getitem__, cities[low:high])))

    def median(action: Callable[[], object]) -> Figure:
        return Figure(timed(action, QUERIES)[0], "s")

    seconds, rows = timed(query)
    report.expect("the view's sum", rows[0]["value"], totals.total())
    report.add_against("building a view", Figure(count / seconds, "/s"), "50,000/s")
    lookup = median(lambda: query(key=[rng.choice(cities), rng.randrange(365)], reduce=False))
    report.add_against("a key's rows", lookup, "under 10 ms")
    report.add_against("reducing a range", median(reduce_a_range), "under 10 ms")
    after_changes = []
    for _ in range(15):
        changed = {str(n): _document(rng) for n in rng.sample(range(count), 100)}
        for sign, documents in ((-1, bucket.get_many(changed)), (1, changed)):
            for document in documents.values():
                totals[document["city"]] += sign * document["amount"]
        bucket.put_many(changed)
        seconds, rows = timed(query)
        report.expect("the view's sum after changes", rows[0]["value"], totals.total())
        after_changes.append(seconds)
    report.add_against(
        "a query after 100 changes", Figure(statistics.median(after_changes), "s"), "under 50 ms"
    )


def _jobs(report: Report, ring: Any, post: Post, totals: Counter[str], repeats: int) -> None:
    python, found = timed(
        lambda: dict(ring.submit("bucket:orders", mapper=_by_city, reducer="sum").result()), repeats
    )
    report.expect("Python's sums", found, totals)
    report.add_against("sums by city in Python", Figure(python, "s"), "")
    seconds, found = timed(lambda: post("/buckets/orders/mapreduce", MONGODB), repeats)
    report.expect("MongoDB's sums", {row["_id"]: row["value"] for row in found["results"]}, totals)
    report.add_against("the same as mapReduce", Figure(seconds, "s"), "")
    report.add_against("JavaScript against Python", Figure(seconds / python, "times"), "at most 3x")
    seconds, found = timed(lambda: post("/mapred", {"inputs": "orders", "query": RIAK}), repeats)
    report.expect("Riak's sum", found, [totals.total()])
    report.add_against("one sum through /mapred", Figure(seconds, "s"), "")
    report.add_against("Riak against Python", Figure(seconds / python, "times"), "at most 2x")


@suite(repeats=3)
def run(settings: Settings) -> Report:
    """A view, a MongoDB job and a Riak job on a million documents and three nodes."""
    report, rng, totals = Report("Dialects"), random.Random(1), Counter[str]()
    count = max(1000, int(DOCUMENTS * settings.scale))

    def documents() -> Any:
        for n in range(count):
            yield str(n), (document := _document(rng))
            totals[document["city"]] += document["amount"]

    with local_ring() as ring, closing(HTTPConnection(urlsplit(ring.urls[0]).netloc)) as connection:

        def post(path: str, body: object) -> Any:
            connection.request(
                "POST", path, json.dumps(body).encode(), {"Authorization": f"Bearer {ring.token}"}
            )
            return json.load(connection.getresponse())

        ring.bucket("orders").put_many(documents())
        _jobs(report, ring, post, totals, settings.repeats)
        _views(report, ring.bucket("orders"), post, totals, count)
    return report
