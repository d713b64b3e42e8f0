import pytest

from ringmr.spark import SparkConf, SparkContext


@pytest.fixture
def sc(ring):
    with SparkContext("local[2]", "tests", ring=ring) as context:
        yield context


@pytest.fixture
def large_sc(ring):
    """It treats any input as large, so that steps take their free forms."""
    with SparkContext("local[2]", conf=SparkConf().set("spark.ringmr.exactBytes", 0), ring=ring) as context:
        yield context


@pytest.fixture(params=["sc", "large_sc"])
def any_sc(request):
    return request.getfixturevalue(request.param)
