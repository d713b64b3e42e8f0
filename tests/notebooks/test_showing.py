"""Signatures, tables and reprs."""

import inspect
import pydoc

import pyarrow as pa
import pytest

import ringmr
from ringmr.client.dataset import Dataset as AsyncDataset

ACTIONS = "collect take first count top reduce to_arrow to_pandas save write submit cache show describe"
MARKUP = "<script>alert(1)<script>"


@pytest.mark.parametrize("dataset", [ringmr.Dataset, AsyncDataset])
def test_every_action_spells_out_the_options_of_submit(dataset):
    code = {"self", "input", "mapper", "reducer", "combiner", "finalize", "sort_values", "file", "builtin"}
    options = inspect.signature(ringmr.Ring.submit).parameters.keys() - code
    assert {"retries", "params", "delimiter"} <= options
    for name in ACTIONS.split():
        parameters = inspect.signature(getattr(dataset, name)).parameters
        assert options <= parameters.keys()
        assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
        assert "retries: How often" in pydoc.plain(pydoc.render_doc(getattr(dataset, name)))


def test_a_misspelt_option_gets_a_suggestion(ring):
    with pytest.raises(TypeError, match="did you mean `retries`"):
        ring.range(1).collect(retrys=1)
    with pytest.raises(ringmr.BadInput, match="did you mean `reducer`"):
        ring.submit("range:1", reduce="sum")
    with pytest.raises(ringmr.BadInput, match="did you mean `delimiter`"):
        ring.dataset("x", delimeter=";")


def test_show_and_schema_read_only_the_first_elements(ring, capsys):
    data = ring.range(10**9).map(lambda at: {"at": at, "text": "a\nb" * at, "part": 1 / (500 - at)})
    data.show(2, width=8)
    assert [line.split() for line in capsys.readouterr().out.splitlines()] == [
        ["at", "text", "part"],
        ["--", "----", "--------"],
        ["0", "0.002"],
        ["1", "a\\nb", "0.00200…"],
    ]
    assert data.schema == pa.schema({"at": pa.int64(), "text": pa.string(), "part": pa.float64()})


def test_a_query_shows_its_rows_and_schema(ring, capsys):
    result = ring.sql(
        f'SELECT n::SMALLINT AS "{MARKUP}", ? AS m FROM t', [MARKUP], tables={"t": pa.table({"n": [5, 6]})}
    )
    result.show(1)
    assert capsys.readouterr().out.splitlines()[2].split() == ["5", MARKUP]
    assert result.schema == result.to_arrow().schema
    assert ring.sql("SELECT 1::SMALLINT AS a WHERE false").schema == pa.schema({"a": pa.int16()})
    assert "<td>6</td>" in result._repr_html_()
    assert "<script" not in result._repr_html_()


def test_reprs_start_nothing_and_show_neither_secrets_nor_markup(ring):
    job = ring.range(1).submit(name=MARKUP, env={"KEY": "hunter2"})
    job.wait()
    signed = ring.dataset("http://user:hunter2@127.0.0.1:1/a.csv?key=hunter2").map(str)
    for each in (ring, job, signed, ring.dataset(MARKUP), ring.bucket("plain"), ring.from_items([1])):
        shown = repr(each) + each._repr_html_()
        assert repr(each).startswith("<ringmr")
        assert "hunter2" not in shown
        assert ring.token not in shown
        assert "<script" not in each._repr_html_()
    assert "done" in repr(job)
    assert ring.last_job.id == job.id
