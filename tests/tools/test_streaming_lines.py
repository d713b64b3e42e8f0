"""Flags, and the order and slots of lines, against plain Python."""

import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr import BadInput, JobFailed
from ringmr.operators.flow.piping import piped, piped_text
from ringmr.streaming.flags import parse
from ringmr.streaming.request import Programs
from ringmr.streaming.settings import Settings, Split, command_of, key_specs
from ringmr_node.frontends.streaming.aggregate import aggregated
from ringmr_node.frontends.streaming.lines import Keys, part_of, rejoined
from ringmr_node.frontends.streaming.sorter import Sorter

PLACES = ["-input", "in", "-output", "out"]
WORD = st.sampled_from([b"", b"a", b"a\x01", b"a b", b"\xff", b"\x00", b"B"])
NUMBER = st.sampled_from([b"-3", b"0", b"2", b"10", b"2.5", b"-0.5"])


@settings(max_examples=40)
@given(
    st.lists(st.tuples(WORD, NUMBER, WORD), min_size=1),
    st.sampled_from(["\t", "::"]),
    st.sampled_from(["", "-k2,2nr", "-k1,1r -k2n"]),
    st.integers(1, 5),
)
def test_lines_meet_in_one_slot_and_in_order(tmp_path_factory, rows, separator, order, reduces):
    given = {
        "stream.map.output.field.separator": separator,
        "mapreduce.map.output.key.field.separator": separator,
        "stream.num.map.output.key.fields": "2",
        "mapreduce.job.reduces": str(reduces),
        "mapreduce.job.partitioner.class": "KeyFieldBasedPartitioner",
        "mapreduce.partition.keypartitioner.options": "-k1,1",
        "mapreduce.job.output.key.comparator.class": "KeyFieldBasedComparator",
        "mapreduce.partition.keycomparator.options": order,
    }
    keys, between = Keys(Settings(Programs(settings=given))), separator.encode()
    sorter = Sorter(keys.sort_options, str(tmp_path_factory.mktemp("sort")))
    runs = {}
    for half in filter(None, (rows[::2], rows[1::2])):
        chunk = b"".join(sorter.sorted(keys.sortable([b"".join(between.join(row) + b"\n" for row in half)])))
        for slot, lines in keys.by_slot(chunk):
            runs.setdefault(slot, []).append([lines])

    expected = sorted(rows, key=lambda row: (between.join(row[:2]), row[2]))
    if order:
        expected.sort(key=lambda row: float(row[1]), reverse=order == "-k2,2nr")
    if order.startswith("-k1,1r"):
        expected.sort(key=lambda row: row[0], reverse=True)
    seen = []
    for slot in runs.values():
        found = b"".join(keys.bare(sorter.merged(slot))).split(b"\n")[:-1]
        words = {line.split(between)[0] for line in found}
        assert found == [between.join(row[:2]) + b"\t" + row[2] for row in expected if row[0] in words]
        seen += words
    assert sorted(seen) == sorted({row[0] for row in rows})


def test_a_keys_slot_does_not_depend_on_its_place_or_length():
    keys = Keys(Settings(Programs(settings={"mapreduce.job.reduces": "16"})))
    lines = [b"%d" % n * size + end for size in (1, 9000) for n in range(40) for end in (b"\n", b"\tv\n")]
    lines += [b"x" * 400_000 + b"\n", b"y\t" + b"x" * 400_000 + b"\n", b"\n", b"\tv\n"]
    together = {line: slot for slot, part in keys.by_slot(b"".join(lines)) for line in part.splitlines(True)}
    assert together == {line: next(keys.by_slot(line.split(b"\t")[0].rstrip() + b"\n"))[0] for line in lines}
    assert len(set(together.values())) > 12


@pytest.mark.parametrize(
    ("options", "part"),
    [("-k2", b"cde.f"), ("-k 1,2", b"ab.cde"), ("-k2.2,2", b"de"), ("-k1.2,2.1", b"b.c"), ("-k4,4", b"")],
)
def test_parts_of_a_key(options, part):
    assert part_of(b"ab.cde.f", *key_specs(options), b".") == part


def test_the_output_separator_replaces_only_the_one_after_the_key():
    assert list(rejoined([b"a,b,c,d\na,b\na,b,\n"], Split(b",", 2), b"\t")) == [b"a,b\tc,d\na,b\na,b\t\n"]


def test_aggregate():
    lines = {
        b"DoubleValueSum:d": [b"0.5", b"2"],
        b"LongValueMax:m": [b"10", b"9"],
        b"LongValueSum:a:b": [b"-1", b"5"],
        b"StringValueMin:s": [b"10", b"9"],
        b"UniqValueCount:u": [b"x", b"x", b"y"],
        b"ValueHistogram:h": [b"x", b"x\t2", b"y"],
    }
    chunks = [key + b"\t" + value + b"\n" for key, values in lines.items() for value in values]
    assert b"".join(aggregated(chunks)) == b"d\t2.5\nm\t10\na:b\t4\ns\t10\nu\t2\nh\t2\t1\t3\t3\t2.0\t1.0\n"
    for bad in (b"word\t1\n", b"LongValueSum:a\tmany\n"):
        with pytest.raises(JobFailed, match="aggregate"):
            list(aggregated([bad]))


def test_a_command_has_a_shell_only_if_it_needs_one():
    assert command_of('awk -F "|" "{print $1}" *') == ["awk", "-F", "|", "{print $1}", "*"]
    for needs in ("sort | uniq", "LC_ALL=C sort"):
        assert command_of(needs) == needs


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-libjars", "a.jar"], "the flag -libjars is not supported"),
        (["-inputformat", "a.SequenceFileInputFormat"], "-inputformat a.SequenceFileInputFormat is not"),
        (["-partitioner", "my.Own"], "my.Own is not supported"),
        (["-D", "mapred.output.compress=true", "-D", "mapred.output.compression.codec=Lzo"], "codec Lzo"),
        (["-D", "mapred.output.value.groupfn.class=my.Own"], "groupfn.class=my.Own is not supported"),
        (["-D", "mapred.linerecordreader.maxlength=80"], "maxlength=80 is not supported"),
        (["-D", "mapreduce.map.env=A"], "is a list such as"),
        (["-mapper", "python", "map.py"], "'map.py' follows no flag"),
        (["-mapper", "cat", "-mapper", "cat"], "given twice"),
        (["-mapper", "awk '{"], "no closing quotation"),
        (["-numReduceTasks", "-1"], "whole number"),
        (["-file", "absent"], "cannot send .*absent"),
        (["-files", f"{os.devnull}#../up"], "cannot name a file"),
        (["-reducer"], "needs a value"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(flags, message):
    with pytest.raises(BadInput, match=message):
        parse([*PLACES, *flags])


@given(st.text("-k12.,nr ", max_size=12), st.text("ab '\"\\|=", max_size=8))
def test_any_options_or_command_are_read_or_refused(options, command):
    with suppress(BadInput):
        assert all(spec.first > 0 and spec.first_char > 0 for spec in key_specs(options))
    with suppress(BadInput):
        assert command_of(command)


def test_a_filter_gives_whole_lines_and_takes_no_more_than_it_needs():
    chunks = list(piped(["cat"], [b"a", b"", b"b\nc" * 1_000_000]))
    assert b"".join(chunks) == b"a" + b"b\nc" * 1_000_000 + b"\n"
    assert {chunk[-1:] for chunk in chunks} == {b"\n"}
    assert list(piped_text("cat | head -n 2", iter(lambda: "endless", None))) == ["endless"] * 2


@settings(max_examples=25)
@given(st.lists(st.tuples(WORD, st.sampled_from([b"", b"\t", b"\tv", b"\t\x00"])), min_size=2))
def test_lines_go_by_their_keys_bytes_even_below_the_tab(tmp_path_factory, rows):
    sorter = Sorter(Keys(Settings(Programs())).sort_options, str(tmp_path_factory.mktemp("sort")))
    runs = [list(sorter.sorted(key + rest + b"\n" for key, rest in half)) for half in (rows[::2], rows[1::2])]
    assert b"".join(sorter.merged(runs)) == b"".join(key + rest + b"\n" for key, rest in sorted(rows))
