"""Whether a round of a loop costs more when the loop is long."""

from functools import partial
from typing import Any

from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import Settings, suite

KEYS = 10
SHORT, LONG = 50, 1500


def _round(pairs: Any) -> Any:
    return pairs.map(lambda pair: (pair[0] + 1, pair[1])).reduce_by_key("sum")


def _as_stages(ring: Any, rounds: int) -> list[Any]:
    pairs = ring.range(KEYS).map(lambda key: (key, 1))
    for _ in range(rounds):
        pairs = _round(pairs)
    return sorted(pairs.collect())


def _as_jobs(ring: Any, rounds: int) -> list[Any]:
    pairs = [(key, 1) for key in range(KEYS)]
    for _ in range(rounds):
        pairs = _round(ring.from_items(pairs)).collect()
    return sorted(pairs)


@suite()
def run(settings: Settings) -> Report:
    """A round of a short and a long loop: as stages of one job, and as many jobs."""
    report, long = Report("One round of a loop"), max(SHORT, round(LONG * settings.scale))
    for row, loop in {"stages of one job": _as_stages, "a job each": _as_jobs}.items():
        with local_ring() as ring:
            loop(ring, SHORT)
            each = []
            for rounds in SHORT, long:
                seconds, answer = timed(partial(loop, ring, rounds), settings.repeats)
                report.expect(f"{row}, {rounds} rounds", answer, [(key + rounds, 1) for key in range(KEYS)])
                each.append(seconds / rounds)
                report.add(row, f"of {rounds:,}", Figure(each[-1], "s"))
        report.add(row, "long over short", Figure(each[1] / each[0], "times"))
    report.notes.append("Target: at most 1.2x.")
    return report
