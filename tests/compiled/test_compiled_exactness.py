"""Compiled steps give what the interpreter gives, or decline."""

import json
import random
import warnings
from collections import Counter

import pyarrow as pa
import pytest

from ringmr.context import job_context
from ringmr.data.encoding.blocks import Span
from ringmr.data.encoding.frames import NO_KEY
from ringmr.data.formats.block_reader import EVERY, span_reader, strictly
from ringmr.operators.compiled import operations, running
from ringmr.operators.compiled.running import Runner
from ringmr.operators.compiled.sources import chunks
from ringmr.operators.compiled.steps import adds, compile_stage
from ringmr.operators.compiled.tree import NotCompiled
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.flow.narrow import Stream
from ringmr.operators.flow.program import Program
from support import generated_functions as generated


def flow_of(source):
    names = {}
    with warnings.catch_warnings(action="ignore"):
        exec(source, names)
    return Program(mapper=names.get("mapper"), pipeline=names.get("pipeline")).flow()


def span_of(chance, encoding):
    count, is_odd = chance.choice([1, 2, 5, 30]), chance.random() < 0.4
    rows = [generated.row(chance, is_odd) for _ in range(count)]
    if encoding == "arrow":
        table = pa.Table.from_pylist([generated.row(chance, False), *rows])
        kind = chance.choice([pa.string(), pa.large_string(), pa.dictionary(pa.int32(), pa.string())])
        table = table.set_column(0, "s", table["s"].cast(kind)).slice(1)
        return Span("f", 1, count, table.nbytes), table
    for each in rows if is_odd else ():
        if chance.random() < 0.1:
            del each[chance.choice("tj")]
        if chance.random() < 0.05:
            each["i"] = chance.choice([10**30, 1.0, True, "1", [1]])
    lines = [
        r["s"] if encoding == "text" else json.dumps(r, ensure_ascii=chance.random() < 0.5) for r in rows
    ]
    end = chance.choice(["\n", "\n", "\r\n"])
    data = (end.join(lines) + (end if chance.random() < 0.8 or not lines[-1] else "")).encode()
    return Span("f", 2, count, len(data)), memoryview(data)


def interpreted(flow, encoding, span, content):
    read, *steps = flow.actions
    batches = strictly(span_reader(encoding)(span, content, 0, EVERY))
    stream = Stream((read(batch, iter(batch.values)) for batch in batches), None)
    for step in steps:
        stream = step(stream)
    return list(stream.items)


def compiled_items(compiled, encoding, span, content):
    runner = Runner(compiled, any_elements=True, adds=False)
    (chunk,) = chunks(encoding, span, content, 0, EVERY, compiled.fields or [])
    with job_context({}) as counters:
        output = runner.run(chunk, span.path)
    assert not counters, "its own check found a difference"
    if output is None or isinstance(output, list):
        return output
    keys, values = (output.keys.tolist(), output.values.tolist()) if isinstance(output, PairBatch) else output
    return [value if key is NO_KEY else (key, value) for key, value in zip(keys, values, strict=True)]


def compare(encoding, seeds):
    outcomes = Counter()
    for seed in seeds:
        chance = random.Random(f"{encoding}{seed}")
        flow = flow_of(source := generated.job_source(chance, encoding != "text"))
        try:
            compiled = compile_stage(flow.actions)
        except NotCompiled as error:
            assert "too many branches" in str(error) or "too long" in str(error), source
            continue
        for _ in range(4):
            span, content = span_of(chance, encoding)
            found = compiled_items(compiled, encoding, span, content)
            try:
                expected = repr(interpreted(flow, encoding, span, content))
            except Exception:
                assert found is None, source
            else:
                assert found is None or repr(found) == expected, source
                outcomes["declined" if found is None else "same"] += 1
    assert outcomes["same"] > max(len(seeds), 4 * outcomes["declined"]), outcomes


@pytest.mark.parametrize("encoding", ["text", "jsonl", "arrow"])
def test_generated_functions(encoding):
    compare(encoding, range(200))


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["text", "jsonl", "arrow"])
def test_many_generated_functions(encoding):
    compare(encoding, range(200, 2200))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("print(r); yield r, 1", "calls `print`"),
        ("SEEN.add(r); yield r, 1", "add"),
        ("global N; N = 1; yield r, N", "assigns to a global"),
        ("TABLE[r] = 1; yield r, 1", "assigns to an item"),
        ("yield r, random.random()", "calls `random.random`"),
        ("yield r, OBJECT.year", "`OBJECT`, which is not plain data"),
        ("yield r, COUNTS[r]", "`COUNTS`, which is not plain data"),
        ("n = 0\n    for w in r.split():\n        n += 1\n        yield w, n", "one round of a loop"),
        ("w = ''\n    for w in r.split():\n        pass\n    yield w, 1", "one round of a loop"),
        ("for w in r.split():\n        yield w, 1\n        if w:\n            break", "leaves a loop early"),
        (
            "for w in r.split():\n        for c in w:\n            if c == 'a':\n                break\n"
            "            yield c, 1",
            "early",
        ),
        ("g = (w for w in r)\n    yield from g\n    yield from g", "keeps a comprehension"),
        ("[1 / 0 for w in r]\n    yield r, 1", "keeps a comprehension"),
        ("try:\n        yield int(r), 1\n    except ValueError:\n        pass", "`try`"),
        ("while r:\n        r = r[1:]\n    yield r, 1", "branches|while"),
        ("yield r is r, 1", "`is`"),
    ],
)
def test_what_is_not_compiled(body, reason):
    prelude = "import collections, random\nSEEN, TABLE, OBJECT = set(), {}, object()\n"
    prelude += "COUNTS = collections.defaultdict(int)"
    with pytest.raises(NotCompiled, match=reason):
        compile_stage(flow_of(f"{prelude}\ndef mapper(_, r):\n    {body}").actions)


@pytest.mark.parametrize(
    "body",
    [
        "a = r.split(); b = a; b += ['x']; yield r, len(a)",
        "a = LIST; a += [r]; yield r, len(LIST)",
        "return r[:0]",
        "return {r: 1} if 0 else r",
        "yield r, r * 3",
        "yield r, len(f'{r:>40000000}')",
    ],
)
def test_what_is_left_to_the_interpreter_as_it_runs(body):
    compiled = compile_stage(flow_of(f"LIST = []\ndef mapper(_, r):\n    {body}").actions)
    assert compiled_items(compiled, "text", Span("f", 1, 2, 6), memoryview(b"a b\nc\n")) is None


@pytest.mark.parametrize(
    "unread",
    [
        b'"\xff"',
        b'"\\x"',
        b'"\t"',
        b"01",
        b"1.",
        b"[1,]",
        b"tru",
        b"9" * 5000,
        b"[" * 9000 + b"]" * 9000,
        b"-",
    ],
    ids=range(10),
)
def test_a_line_that_is_bad_in_a_field_that_is_not_read_is_still_bad(unread):
    data = memoryview(b'{"a": 1, "b": %b}\n' % unread)
    span, flow = Span("f", 1, 1, len(data)), flow_of("def mapper(_, r): yield r['a'], 1")
    if next(span_reader("jsonl")(span, data, 0, 1)).bad:
        assert compiled_items(compile_stage(flow.actions), "jsonl", span, data) is None
    else:
        assert len(unread) == 18000  # Newer Pythons allow such depth.


def test_a_wrong_kernel_is_found_and_counted(monkeypatch):
    monkeypatch.setitem(operations.OPERATIONS, "len", operations.Operation(len, lambda text: text.sizes))
    runner = Runner(compile_stage(flow_of("def mapper(_, r): yield r, len(r)").actions), False, False)
    (chunk,) = chunks("text", Span("f", 1, 1, 3), memoryview("é\n".encode()), 0, 1, [])
    with job_context({}) as counters:
        assert runner.run(chunk, "f") is None
    assert runner.has_given_up
    assert counters == {running.MISMATCHES: 1}


def test_only_a_plain_addition_is_taken_for_one():
    assert adds(lambda a, b: a + b)
    assert not any(map(adds, [lambda a, b: b + a, lambda a, b: a + b + 1, lambda a, b: a - b, max, print]))
