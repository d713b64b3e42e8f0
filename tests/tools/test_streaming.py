"""`ringmr stream` with real programs, against shell pipelines and hand-written answers."""

import gzip
import os
import random
import subprocess
import sys
import tarfile
import time
from collections import Counter

import pytest

import ringmr
from support.interfaces import Cli

WORDS = """awk '{for (i = 1; i <= NF; i++) print $i "\t" 1}'"""
SUM = """awk -F '\t' '$1"" != k {if (NR > 1) print k "\t" n; k = $1""; n = 0}
    {n += $2} END {if (NR) print k "\t" n}'"""


def parts(folder):
    names = sorted(os.listdir(folder))
    assert names == ["_SUCCESS", *(f"part-{n:05}" for n in range(len(names) - 1))]
    return [(folder / name).read_bytes() for name in names[1:]]


@pytest.fixture
def stream(cli, tmp_path):
    def run(content, *flags):
        (tmp_path / "in").write_bytes(content)
        cli("stream", "-input", "in", "-output", "out", *flags)
        return parts(tmp_path / "out")

    return run


def text(lines, vocabulary=3000):
    chance = random.Random(1)
    words = [f"w{n}" for n in range(vocabulary)] + ["the"] * 300
    return "".join(" ".join(chance.choices(words, k=10)) + "\n" for _ in range(lines)).encode()


def counts(output):
    pairs = [line.split(b"\t") for part in output for line in part.splitlines()]
    assert len(dict(pairs)) == len(pairs)
    return {word: int(count) for word, count in pairs}


def test_one_reducer_gives_what_the_shell_gives_byte_for_byte(stream, tmp_path):
    content = b"\xff\xfeb\r\n\n\xe9\t\x00\nb\tx\\ty\n\xff\xfeb\r\n" + text(200).replace(b" ", b"\n") + b"last"
    found = stream(content, "-mapper", "cat", "-reducer", "uniq -c", "-D", "mapred.map.tasks=5")
    assert found == [
        subprocess.check_output(r"tr -d '\r' < in | LC_ALL=C sort | uniq -c", shell=True, cwd=tmp_path)
    ]


def test_word_count_in_awk_with_a_combiner_and_many_reducers(stream, ring, cli):
    content = text(20_000)
    flags = "-mapper", WORDS, "-combiner", SUM, "-reducer", SUM, "-numReduceTasks", "4"
    found = stream(content, *flags, "-Dmapreduce.job.maps=3")
    assert counts(found) == Counter(content.split())
    assert [600 < part.count(b"\n") < 900 for part in found] == [True] * 4


def test_files_variables_counters_and_a_dataset(cli, ring, name, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.csv").write_text("header\n" + "1\n" * 300_000)
    (tmp_path / "logs/b.gz").write_bytes(gzip.compress(b"header\n2\n"))
    ring.put_records(f"{name}-in", [("header", 0), ("key", 3)])
    for file in ("side", "packed"):
        (tmp_path / file).write_text(file)
    with tarfile.open(tmp_path / "all.tgz", "w:gz") as archive:
        archive.add(tmp_path / "packed", "packed")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/map.sh").write_text(
        "#!/bin/sh\necho reporter:counter:Files,seen,1 >&2; echo reporter:status:working >&2\n"
        'echo "$mapreduce_map_input_file $(tail -n +2 | wc -l) $my_setting $MINE $(cat renamed dir/packed)"'
    )
    done = cli.run(
        *("stream", "-D", "my.setting=a", "-files", "side#renamed", "-archives", "all.tgz#dir"),
        *(
            "-input",
            "logs",
            "-input",
            f"dataset:{name}-in",
            "-output",
            f"dataset:{name}",
            "-cmdenv",
            "MINE=b=c",
        ),
        *("-file", "bin/map.sh", "-mapper", "map.sh", "-reducer", "NONE"),
    )
    assert "Files.seen: 3" in done.stderr and "status: working" in done.stderr
    sizes = {f"{tmp_path}/logs/a.csv": 300_000, f"{tmp_path}/logs/b.gz": 1, f"{name}-in/": 1}
    assert cli("cat", name) == "".join(f"{file} {size} a b=c sidepacked\n" for file, size in sizes.items())


def test_secondary_sort_with_another_separator(stream):
    library = "org.apache.hadoop.mapred.lib"
    found = stream(
        b"a.9.x\nb.10.y\na.10.z\nb.-1.w\na.9.v\n",
        *("-D", "stream.map.output.field.separator=.", "-D", "stream.num.map.output.key.fields=2"),
        *("-D", "map.output.key.field.separator=.", "-D", "mapred.text.key.partitioner.options=-k1,1"),
        *("-D", f"mapred.output.key.comparator.class={library}.KeyFieldBasedComparator"),
        *("-D", "mapreduce.partition.keycomparator.options=-k1,1 -k2,2nr", "-numReduceTasks", "7"),
        *("-partitioner", f"{library}.KeyFieldBasedPartitioner", "-mapper", f"{library}.IdentityMapper"),
    )
    assert len(found) == 7
    assert sorted(filter(None, found)) == [b"a.10\tz\na.9\tv\na.9\tx\n", b"b.10\ty\nb.-1\tw\n"]


def test_programs_that_stop_reading_flood_stderr_or_get_nothing(stream):
    flood = "sh -c 'head -c 20000000 /dev/zero >&2; wc -l; echo $mapreduce_task_partition'"
    found = stream(b"line\n" * 1_000_000, "-mapper", "head -n 2", "-reducer", flood, "-numReduceTasks", "2")
    assert [part.split()[1] for part in found] == [b"0", b"1"]
    assert sorted(part.split()[0] for part in found) == [b"0", b"2"]


def test_empty_input_still_runs_the_reducer(stream):
    assert stream(b"", "-mapper", "cat", "-reducer", "wc -l") == [b"0\n"]


@pytest.mark.slow
def test_a_failure_names_the_program_and_leaves_no_output(cli, ring, tmp_path):
    (tmp_path / "in").write_text("a\n")
    said = cli.error(
        "stream", "-input", "in", "-output", "out", "-mapper", "sh -c 'echo oh no >&2; exit 3' | cat"
    )
    assert "the mapper `sh -c" in said and "status 3" in said and "oh no" in said and f"{tmp_path}/in" in said
    assert os.listdir(tmp_path) == ["in"]
    assert "exited with status 3" in cli.error("replay", ring.jobs()[0].id)
    assert "already exists" in cli.error("stream", "-input", "in", "-output", "in")


MRJOB = """
from mrjob.job import MRJob

class Lengths(MRJob):
    def mapper(self, _, line):
        self.increment_counter("input", "lines")
        for word in line.split():
            yield [len(word), word[-1]], {"n": 1}
    def combiner(self, key, values):
        yield key, {"n": sum(value["n"] for value in values)}
    def reducer(self, key, values):
        yield key, sum(value["n"] for value in values)

if __name__ == "__main__":
    Lengths.run()
"""


@pytest.mark.slow
def test_an_mrjob_job_agrees_with_its_inline_runner(stream, ring, tmp_path):
    (tmp_path / "lengths.py").write_text(MRJOB)
    flags = [
        each
        for role in ("mapper", "combiner", "reducer")
        for each in (f"-{role}", f"{sys.executable} lengths.py --step-num=0 --{role}")
    ]
    found = stream(
        text(2000) + "né ça\n".encode(),
        *flags,
        "-file",
        "lengths.py",
        "-numReduceTasks",
        "2",
        "-Dmapreduce.job.maps=2",
    )
    inline = subprocess.check_output([sys.executable, "lengths.py", "-q", "-r", "inline", "in"], cwd=tmp_path)
    assert sorted(b"".join(found).splitlines()) == sorted(inline.splitlines()) != []
    assert ring.job(ring.jobs()[0].id).counters == {"input.lines": 2001}


@pytest.mark.slow
def test_a_sort_larger_than_memory_survives_a_death(tmp_path):
    content = text(150_000)
    (tmp_path / "in").write_bytes(content)
    padded = WORDS.replace('"\t" 1', '"\t" 1 "\t" sprintf("%100s", "")')  # 160 MB for workers of 100 MB.
    gate = f"sh -c 'touch {tmp_path}/begun; while [ ! -e {tmp_path}/go ]; do sleep 0.05; done; cat' | "
    with ringmr.local(3, workers=1, memory="250MB") as ring:
        cli = Cli(tmp_path, RINGMR_URL=",".join(ring.urls), RINGMR_TOKEN=ring.token)
        flags = "-mapper", padded, "-reducer", gate + SUM, "-numReduceTasks", "3", "-Dmapreduce.job.maps=2"
        with cli.start("stream", "-input", "in", "-output", "out", *flags) as process:
            while not (tmp_path / "begun").exists() and process.poll() is None:
                time.sleep(0.05)
            ring.nodes[0].kill()
            (tmp_path / "go").touch()
            assert process.wait() == 0, process.stderr.read()
    assert counts(parts(tmp_path / "out")) == Counter(content.split())


def test_lines_end_as_in_hadoop_in_files_and_in_what_programs_write(stream):
    content = "\ufeffa\r\nb\ra\n\r\nb\r".encode()
    mapper = """awk '{printf "%s:%d\\r\\nall\\r", $0, length($0)}'"""
    (found,) = stream(content, "-mapper", f"{mapper} | cat", "-reducer", "uniq -c")
    lines = content.decode("utf-8-sig").splitlines()
    expected = Counter(f"{line}:{len(line)}" for line in lines) + Counter(all=len(lines))
    assert [line.split() for line in found.decode().split("\n")[:-1]] == [
        [str(count), key] for key, count in sorted(expected.items())
    ]


@pytest.mark.parametrize(("least", "plain"), [(0, [250] * 4), (3000, [500] * 2), (4600, [1000])])
@pytest.mark.slow
def test_each_split_has_a_mapper_with_its_own_number_and_folder(cli, ring, tmp_path, least, plain):
    (tmp_path / "in").mkdir()
    files = {"a": b"", "b": b"line\n" * 1000, "c.gz": gzip.compress(b"line\n" * 1000), "d": b"x", "e": b""}
    for file, content in files.items():
        (tmp_path / "in" / file).write_bytes(content)
    mapper = (
        "cat >> seen; echo ${mapreduce_map_input_file##*/} $(wc -l < seen) $mapreduce_task_partition $A | cat"
    )
    sizes = "-Dmapred.max.split.size=1300", f"-Dmapred.min.split.size={least}"
    cli("stream", "-input", "in", "-output", "out", "-mapper", mapper, *sizes, "-Dmapreduce.map.env=B=1,A=2")
    names, lines, numbers, chosen = zip(
        *map(bytes.split, parts(tmp_path / "out")[0].splitlines()), strict=True
    )
    expected = [(b"a", 0), *((b"b", count) for count in plain), (b"c.gz", 1000), (b"d", 1), (b"e", 0)]
    assert list(zip(names, map(int, lines), strict=True)) == expected
    assert (len(set(numbers)), set(chosen)) == (len(expected), {b"2"})


@pytest.mark.parametrize(
    ("reducer", "expected"), [((), b"StringValueMax:a\tb,c\n"), (("-reducer", "aggregate"), b"a\tb,c\n")]
)
def test_a_reducer_that_is_no_program_gets_the_mappers_key(stream, reducer, expected):
    flags = "-Dstream.num.map.output.key.fields=2", "-Dmapred.textoutputformat.separator=,"
    assert stream(b"StringValueMax:a\tb\tc\n", "-mapper", "cat", *reducer, *flags) == [expected]


@pytest.mark.parametrize("delimiter", [[], ["-Dtextinputformat.record.delimiter=\n"]])
def test_a_divided_file_with_carriage_returns_gives_each_line_once(stream, delimiter):
    content = b"a\rbc\r" * 900_000 + b"\nd\r\ne"
    (found,) = stream(content, "-mapper", "wc -lc", "-Dmapreduce.job.maps=3", *delimiter)
    lines = content.split(b"\n") if delimiter else content.splitlines()
    totals = [sum(map(int, found.split()[column::2])) for column in (0, 1)]
    assert totals == [len(lines), len(b"".join(lines)) + len(lines)]


def test_a_file_is_read_as_often_as_it_is_named(cli, ring, tmp_path):
    (tmp_path / "in").mkdir()
    for file in "ab":
        (tmp_path / "in" / file).write_text(file)
    cli("stream", "-input", "in/a,in,in/b*,in/a,in/a", "-output", "out", "-mapper", "cat")
    assert parts(tmp_path / "out") == [b"a\n" * 4 + b"b\n" * 2]
