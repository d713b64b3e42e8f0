"""The fixed cost of a job."""

from benchmarks.comparison import compare, engine_option
from benchmarks.inputs import TEXT
from benchmarks.report import Report
from benchmarks.suite import Settings, suite
from benchmarks.workloads import WORKLOADS

ENGINES = ("ringmr", "ringmr-stored", "pyspark", "dask")


@suite(repeats=31)
@engine_option(*ENGINES)
def run(settings: Settings, engines: tuple[str, ...]) -> Report:
    """A word count of two lines on a warm engine."""
    report = Report("From submit to result", charted=list(engines), notes=["Target: half of dask's time."])
    two_lines = TEXT.file(settings.data, 2 / TEXT.lines_unscaled)
    compare(settings, report, {"two lines": (WORKLOADS["wordcount"], [two_lines])}, engines)
    return report
