"""A batch keeps its values on the way through another library, or is refused by column."""

import random
import sys
from decimal import Decimal
from types import ModuleType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from ringmr.client.items import Items
from ringmr.data.encoding.frames import NO_KEY
from ringmr.data.formats.batches import Batch
from ringmr.errors import BadInput
from ringmr.operators.batches.conversions import as_format, tables_in
from ringmr.operators.batches.known_types import KnownTypes
from ringmr.operators.batches.pieces import Piece, resized
from ringmr_node.worker.cursor import Cursor

NAN, BIG = float("nan"), 2**53 + 1
OSLO = pa.timestamp("ns", "Europe/Oslo")
AWKWARD = [
    (pa.list_(pa.int64()), [[BIG, None], [], [1], [2, None]]),
    (pa.list_(pa.float64()), [[NAN, None], [], [NAN]]),
    (pa.list_(pa.list_(pa.float64())), [[[NAN], []], [[1.0]]]),
    (pa.list_(pa.int64(), 2), [[BIG, None], [1, 2]]),
    (pa.list_(OSLO), [[1, None], [10**18 + 1]]),
    (pa.struct({"a": pa.int64(), "b": pa.float32()}), [{"a": BIG, "b": NAN}, {"a": None, "b": None}]),
    (pa.map_(pa.string(), pa.int64()), [[("a", BIG)], [("b", None), ("a", 1)], []]),
    (OSLO, [1, 10**18 + 1]),
    (pa.time64("ns"), [1, 10**12 + 1, 1000]),
    (pa.duration("ns"), [1, -5]),
    (pa.date32(), [0, 20000]),
    (pa.float64(), [NAN, 1.0]),
    (pa.float32(), [NAN, 0.5]),
    (pa.uint64(), [2**64 - 1, 1]),
    (pa.int64(), [2**53, -BIG, 1]),
    (pa.decimal128(38, 0), [10**30, BIG, 1]),
    (pa.decimal128(9, 2), [Decimal("1.50")]),
    (pa.bool_(), [True, False]),
    (pa.string(), ["", "a"]),
]
TAKE = {
    "arrow": lambda batch, rows: batch.take(rows),
    "pandas": lambda frame, rows: frame.iloc[rows],
    "polars": lambda frame, rows: frame[rows],
    "numpy": lambda arrays, rows: {name: each[rows] for name, each in arrays.items()},
}


def through(table, function, format):
    (result,) = tables_in(function(as_format(table, format)), table, format)
    return result


def exactly(column):
    """As text, since NaN equals nothing. Python's times lack nanoseconds."""
    return column.type, repr(
        (column.cast(pa.int64()) if pa.types.is_time(column.type) else column).to_pylist()
    )


@pytest.mark.parametrize("format", TAKE)
@pytest.mark.parametrize(("kind", "values"), AWKWARD, ids=[str(kind) for kind, _ in AWKWARD])
def test_rows_that_a_step_passes_on_are_unchanged(kind, values, format):
    for seed in range(6):
        rng = random.Random(seed)
        table = pa.table({"c": pa.array(rng.choices([*values, None], k=2 + seed), kind)})
        for rows in (list(range(len(table))), rng.sample(range(len(table)), len(table) // 2)):
            found = through(table, lambda batch, rows=rows: TAKE[format](batch, rows), format)
            assert exactly(found["c"]) == exactly(table["c"].take(rows))


@pytest.mark.parametrize("values", [["ab", 1], [[1], ["a"]], [{"a": 1}, {"a": "b"}], [True, 2]])
@pytest.mark.parametrize("step", [1, 2])
def test_values_of_no_one_type_are_refused(values, step):
    rows = [{"z": each} for each in values]
    tables = (KnownTypes().table_of([None] * step, rows[at : at + step]) for at in range(0, 2, step))
    with pytest.raises(BadInput, match="column 'z'"):
        list(resized((Piece(each, []) for each in tables), 2, None))


@pytest.mark.parametrize("format", ["pandas", "numpy"])
def test_rounded_floats_do_not_become_integers(format):
    def add(batch):
        return {"x": np.asarray(batch["x"] + 2)}

    assert through(pa.table({"x": [5, None]}), add, format)["x"].to_pylist() == [7, None]
    with pytest.raises(BadInput, match="column 'x'"):
        through(pa.table({"x": [2**53 - 1, None]}), add, format)


def test_an_index_with_the_name_of_a_column_is_not_lost():
    table = pa.table({"a": [1, 1], "v": [5, 6]})
    assert through(table, lambda frame: frame.set_index("a", drop=False), "pandas").equals(table)
    with pytest.raises(BadInput, match="both named 'a'"):
        through(table, lambda frame: frame.groupby("a").agg(a=("v", "sum")), "pandas")
    with pytest.raises(BadInput, match="both named 'a'"):
        Items(pd.DataFrame({"a": [1]}, index=pd.Index([7], name="a")))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "numpy"])
def test_items_while_a_library_is_being_imported(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, ModuleType(library))
    assert Items([1, 2] * 200).records == 400


@pytest.mark.parametrize(("keys", "record"), [([NO_KEY], 3), (range(3, 4), 3), (["k"], ["k", 3])])
def test_a_failure_shows_the_element(keys, record):
    cursor = Cursor(0, 1, None)
    next(cursor.walk(Batch(0, keys, [3])))
    assert cursor.blame("").record == record


@pytest.mark.parametrize("format", ["pandas", "numpy"])
def test_objects_under_new_names(format):
    table = pa.table({"c": pa.array([2**64 - 1, None], pa.uint64())})
    found = through(table, lambda batch: {"d": batch["c"], "n": [1, 2]}, format)
    assert found.equals(pa.table({"d": table["c"], "n": [1, 2]}))
