"""Compiled steps give what the interpreter gives, or decline."""

import builtins
import json
import operator
import random
import re
import warnings
from collections import Counter
from itertools import product, repeat

import numpy as np
import pyarrow as pa
import pytest

from ringmr.context import job_context
from ringmr.data.columns.building import column_of
from ringmr.data.encoding.blocks import Span
from ringmr.data.encoding.frames import NO_KEY
from ringmr.data.formats.block_reader import EVERY, Batch, span_reader, strictly
from ringmr.operators.compiled import operations, running
from ringmr.operators.compiled.combiners import kernels_of
from ringmr.operators.compiled.projection import fields_read, projecting
from ringmr.operators.compiled.running import Rows, Runner
from ringmr.operators.compiled.sources import can_read, chunks
from ringmr.operators.compiled.steps import LookUp, compile_stage
from ringmr.operators.compiled.tree import Constant, Display, NotCompiled
from ringmr.operators.compiled.vectors import vector_of
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.flow.narrow import Stream
from ringmr.operators.flow.program import Program
from support import generated_functions as generated

KINDS = ["text", "jsonl", "arrow", "loads"]  # The last is text that the function parses as JSON.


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


def interpreted(flow, batches):
    """The items, and what was counted."""
    read, *steps = flow.actions
    stream = Stream((read(batch, iter(batch.values)) for batch in strictly(batches)), None)
    for step in steps:
        stream = step(stream)
    with job_context({}) as counters:
        return list(stream.items), counters


def rows_of(encoding, span, content, compiled):
    (chunk,) = chunks(encoding, span, content, lambda _: [(0, span.records)], compiled.reads)
    return lambda: Rows(Constant(span.path), chunk.read(), span.records)


def compiled_items(compiled, read):
    with job_context({}) as counters:
        output = Runner(compiled, any_elements=True, adds=False).run(read)
    assert running.MISMATCHES not in counters
    if output is None or isinstance(output, list):
        return None if output is None else (output, counters)
    keys, values = (output.keys.tolist(), output.values.tolist()) if isinstance(output, PairBatch) else output
    return [v if key is NO_KEY else (key, v) for key, v in zip(keys, values, strict=True)], counters


def items_of(source, encoding, data):
    compiled, span = compile_stage(flow_of(source).actions), Span("f", 1, data.count(b"\n"), len(data))
    return compiled_items(compiled, rows_of(encoding, span, memoryview(data), compiled))


def compiled_or_none(flow, source):
    try:
        return compile_stage(flow.actions)
    except NotCompiled as error:
        if not re.search("too many branches|too long|counts in a comprehension", str(error)):
            pytest.fail(f"{error}:\n{source.removeprefix(generated.PRELUDE)}")


def outcome(compiled, read, flow, batches, source):
    try:
        found = compiled_items(compiled, read)
    except AssertionError:
        pytest.fail(f"its own check found a difference in\n{source}")
    try:
        items, counters = interpreted(flow, batches)
    except Exception:
        assert found is None, source
        return "failed"
    assert found is None or (repr(found[0]), found[1]) == (repr(items), counters), source
    return "declined" if found is None else "same"


def compare(kind, seeds):
    outcomes, encoding = Counter(), "text" if kind == "loads" else kind
    for seed in seeds:
        chance = random.Random(f"{kind}{seed}")
        source = generated.job_source(chance, kind != "text", "json.loads(r)" if kind == "loads" else "")
        if not (compiled := compiled_or_none(flow := flow_of(source), source)):
            continue
        for _ in range(4 * can_read(encoding, compiled.reads)):
            span, content = span_of(chance, "jsonl" if kind == "loads" else kind)
            batches = span_reader(encoding)(span, content, 0, EVERY)
            outcomes[
                outcome(compiled, rows_of(encoding, span, content, compiled), flow, batches, source)
            ] += 1
    assert outcomes["same"] > max(len(seeds), 4 * outcomes["declined"]), outcomes


def compare_on_columns(seeds):
    """As after a shuffle."""
    leaves = {"s": ["r[0]", "r[1][0]"], "i": ["r[1][1]"], "f": ["r[1][2]"], "l": ["r[1][3]"]}
    leaves["v"] = ["r", "r[1]", "r[1][4]", "r[1][4]['j']", "r[-1][-2:]"]
    outcomes = Counter()
    for seed in seeds:
        chance = random.Random(seed)
        source = (
            f"{generated.PRELUDE}def pipeline(data):\n    return {generated.steps_source(chance, leaves)}"
        )
        if not (compiled := compiled_or_none(flow := flow_of(source), source)):
            continue
        rows = [generated.row(chance, seed % 3 == 0) for _ in range(chance.choice([1, 5, 30]))]
        keys = [r["s"] for r in rows]
        values = [(r["s"][::-1], r["i"], r["f"], r["s"].split(), {"j": r["j"]}) for r in rows]
        columns = column_of(keys), column_of(values)
        given = Rows(Constant(None), Display(tuple, tuple(map(vector_of, columns))), len(rows))
        outcomes[outcome(compiled, repeat(given).__next__, flow, [Batch(0, keys, values)], source)] += 1
    assert outcomes["same"] > max(len(seeds) / 3, 4 * outcomes["declined"]), outcomes


@pytest.mark.parametrize("kind", KINDS)
def test_generated_functions(kind):
    compare(kind, range(150))


def test_generated_functions_on_columns():
    compare_on_columns(range(200))


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_many_generated_functions(kind):
    compare(kind, range(150, 700))


@pytest.mark.parametrize("name", ["int", "float"])
def test_numbers_are_read_as_python_reads_them(name):
    chance, kind = random.Random(name), getattr(builtins, name)
    lines = []
    for _ in range(3000):
        digits = "".join(
            chance.choices(
                "0123456789", k=chance.choice([1, 2, 5, 9, 13, 14, 14, 15, 16][: -chance.randrange(1, 4)])
            )
        )
        point = chance.randrange(len(digits) + 1)
        lines.append(chance.choice(["", "-"]) + digits[:point] + "." * (kind is float) + digits[point:])
    lines += ["9007199254740993", " 7", "1_0", "٣", "-0", "+5"]
    found, _ = items_of(f"def mapper(_, r): yield 0, {name}(r)", "text", "\n".join([*lines, ""]).encode())
    assert repr(found) == repr([(0, kind(line)) for line in lines])


@pytest.mark.parametrize(
    "odd", ['{"a": 1} {"a": 2}', '{"a": [1', "2]}", '{"a": 1},{"a": 2}', "", "[1]", '{"b": 0}', '{"a": NaN}']
)
def test_a_few_odd_lines_go_through_the_real_function(odd):
    source = (
        "import json, ringmr\ndef mapper(_, r):\n    try:\n        yield 0, json.loads(r)['a']\n"
        "    except Exception:\n        ringmr.count('bad')"
    )
    lines = [*(json.dumps({"a": n}) for n in range(40)), odd, "2]}", '{"a": 5}']
    found = items_of(source, "text", "\n".join([*lines, ""]).encode())
    assert repr(found) == repr(interpreted(flow_of(source), [Batch(0, repeat("f"), lines, "f")]))


SEARCHES = [
    *(f"{name}(NEEDLE, {most})" for name in ("split", "rsplit") for most in (-1, 0, 1, 2)),
    *(f"{name}(NEEDLE)" for name in ("partition", "rpartition", "count", "removeprefix", "removesuffix")),
    *(
        f"{name}(NEEDLE{start})"
        for name in ("find", "rfind")
        for start in ("", ", 2", ", -2", ", len(r) // 2")
    ),
]


@pytest.mark.parametrize("needle", ["a", " ", "ab", "aa", "aba", "b\n", "\na", "é", "", None])
def test_searches_in_strings_whose_neighbours_would_complete_a_match(needle):
    chance = random.Random(needle)
    for search in SEARCHES if needle else SEARCHES[:8] if needle is None else SEARCHES[10:]:
        for text, alphabet in product(["r", "r[1:-1]", "r.partition('b')[2]"], ["aab ", "abé \t"]):
            source = f"NEEDLE = {needle!r}\ndef mapper(_, r): yield 0, {text}.{search}"
            lines = ["".join(chance.choices(alphabet, k=chance.randrange(8))) for _ in range(40)]
            expected = interpreted(flow_of(source), [Batch(0, repeat("f"), lines, "f")])
            assert items_of(source, "text", "\n".join([*lines, ""]).encode()) == expected, source


@pytest.mark.parametrize("optional", [(0, 1), (1,)], ids=["inner", "left"])
@pytest.mark.parametrize(
    "key_of",
    [int, str, "{:08}".format, "é{:030}".format, "{:0100}".format, "{}\0".format, lambda n: n << 70],
    ids=range(7),
)
def test_a_broadcast_join_finds_what_a_dict_does(key_of, optional):
    chance, actions = random.Random(0), flow_of("def mapper(_, r): yield r").actions
    values = [int, str, lambda n: (str(n), n / 3), lambda n: {"n": [n]}, lambda n: n % 2 or None]
    for size, value_of in product([0, 1, 3000], values):
        lookup = {key_of(n): value_of(n) for n in chance.sample(range(-5000, 5000), size)}
        known = [*lookup, key_of(0)]
        for others in ([], [key_of(n) for n in range(300)], [f"{known[0]}x" * 9, "", "0"], [True, b"1", 1]):
            keys = [*chance.choices(known, k=300), *others]
            join = LookUp(lookup, 1, optional)
            pairs = Display(tuple, (vector_of(column_of(keys)), np.arange(len(keys))))
            given = repeat(Rows(Constant(None), pairs, len(keys))).__next__
            expected = [(key, (at, lookup.get(key))) for at, key in enumerate(keys)]
            expected = [pair for pair in expected if pair[0] in lookup or 0 not in optional]
            assert repr(compiled_items(compile_stage([*actions, join]), given)[0]) == repr(expected)


def test_each_nan_is_an_object_of_its_own():
    source = (
        "def mapper(_, r):\n    yield 0, len({float('nan') if w == 'NA' else float(w) for w in r.split()})"
    )
    assert items_of(source, "text", b"1 1\n" * 9 + b"NA NA 1\n")[0] == [(0, 1)] * 9 + [(0, 3)]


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
        ("g = (w for w in r)\n    yield from g\n    yield from g", "keeps an iterator"),
        ("(1 / 0 for w in r)\n    yield r, 1", "keeps an iterator"),
        ("yield r, str(zip(r, r))", "keeps an iterator"),
        ("try:\n        yield int(r), 1\n    except ValueError:\n        SEEN.add(r)", "add"),
        (
            "ok = True\n    try:\n        int(r)\n    except ValueError:\n        ok = False\n"
            "    if not ok:\n        print(r)",
            "calls `print`",
        ),
        ("with OBJECT:\n        yield r, 1", "`with`|not plain data"),
        ("while r:\n        r = r[1:]\n    yield r, 1", "branches|while"),
        ("n = 0\n    for w in r:\n        n += n\n    yield r, n", "one round of a loop"),
        (
            "n = 0\n    for w in r:\n        n += 1\n        if w == 'a':\n            n = 0",
            "one round of a loop",
        ),
        (
            "n = 0\n    for w in r:\n        n += 1\n        for u in w:\n            n = 0",
            "one round of a loop",
        ),
        (
            "n = 0\n    for w in r:\n        n += 1\n        for n in w:\n            pass",
            "one round of a loop",
        ),
        ("n = 0\n    for w in r:\n        n += 1\n        u = [n := 2 for _ in w]", "one round|can see"),
        ("n = 0\n    for w in r:\n        u = [n := n + 1 for _ in w]\n    yield r, n", "one round|can see"),
        ("n = ''\n    for w in r:\n        n = w + n\n    yield r, n", "one round of a loop"),
        ("n = u = 0\n    for w in r:\n        n += 1\n        u += 1", "one round of a loop"),
        ("yield r, list(map(lambda w: w + r, r))", "defines a function"),
        ("yield r, list(map(lambda w, u=r: u, r))", "defines a function"),
        ("yield r, lambda: 1", "not plain data"),
        ("yield r is r, 1", "`is`"),
        ("import wave\n    yield r, 1", "not loaded yet"),
        ("a = b = []\n    a.append(r)\n    yield r, b", "append"),
        ("a = b = []\n    b.append(r)\n    yield r, a", "append"),
        ("a = SEEN if r else []\n    a.append(r)", "append"),
        ("a = []\n    b = [a]\n    a.append(r)\n    yield r, b", "append"),
        ("a = []\n    a.append(a)\n    yield r, a", "changes `a`"),
        ("a = []\n    add = a.append\n    add(r)\n    yield r, a", "keeps an iterator, a method"),
        ("a = []\n    for w in r:\n        a.append(len(a))\n    yield r, a", "reads `a` in the loop"),
        ("a = []\n    for w in r:\n        a.append(w)\n        yield w, 1", "append"),
        ("a = []\n    for w in r:\n        yield w, a\n    a.append(r)", "append"),
        ("a = []\n    b = []\n    for w in r:\n        a.append(w)\n        b.append(w)", "append"),
        ("a = []\n    yield r, [a.append(w) for w in r], a", "append"),
        ("a = []\n    g = [a for w in r]\n    a.append(r)\n    yield r, g", "append"),
        ("yield r, any(re.search(p, r) for p in ('a', '(a+)+$'))", "`any` may stop"),
        ("yield r, all(PATTERN.match(w) for w in r.split())", "`all` may stop"),
    ],
)
def test_what_is_not_compiled(body, reason):
    prelude = "import collections, random, re\nSEEN, TABLE, OBJECT = set(), {}, object()\n"
    prelude += "COUNTS, PATTERN = collections.defaultdict(int), re.compile('a')"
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
        "yield r, re.match('.', r)",
        "for n in range(10**12 + len(r)):\n        yield r, n",
        "yield r, len(f'{r:>40000000}')",
    ],
)
def test_what_is_left_to_the_interpreter_as_it_runs(body):
    source = f"import re\nLIST = []\ndef mapper(_, r):\n    {body}"
    assert items_of(source, "text", b"a b\nc\n") is None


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
    span = Span("f", 1, 1, len(data))
    if bad := next(span_reader("jsonl")(span, data, 0, 1)).bad:
        assert items_of("def mapper(_, r): yield r['a'], 1", "jsonl", bytes(data)) is None
        assert (
            items_of("import json\ndef mapper(_, r): yield json.loads(r)['a'], 1", "text", bytes(data))
            is None
        )
        (projected,) = projecting(["a"], "jsonl", span_reader("jsonl"))(span, data, 0, 1)
        assert projected.bad.message == bad.message
    else:
        assert len(unread) == 18000  # Newer Pythons allow such depth.


@pytest.mark.parametrize("closers", [b"", b'"' + b"]}" * 900 + b'\\\\\\"]",'], ids=["plain", "in a string"])
@pytest.mark.parametrize(("opener", "closer"), [(b"[", b"]"), (b'{"x":', b"}")])
def test_deep_json_is_left_to_the_reader_whose_stack_may_end(opener, closer, closers):
    def outcomes(depth, count):
        deep = opener * depth + b"0" + closer * depth
        data = b'{"a": 0}\n' * 50 + b'{"a": 1, "b": [%b%b]}\n' % (closers, b",".join([deep] * count))
        parsing = "import json\ndef mapper(_, r): yield %s, 1"
        return [
            items_of("def mapper(_, r): yield r['a'], 1", "jsonl", data),
            items_of(parsing % "json.loads(r)['a']", "text", data),
            items_of(parsing % "len(json.loads(r))", "text", data),
        ]

    assert all(outcomes(depth=200, count=9))
    for depth in 300, 900, 975:
        assert outcomes(depth, count=1) == [None] * 3


def test_a_wrong_kernel_is_found_and_counted(monkeypatch):
    monkeypatch.setitem(operations.OPERATIONS, "len", operations.Operation(len, lambda text: text.sizes))
    compiled = compile_stage(flow_of("def mapper(_, r): yield r, len(r)").actions)
    runner = Runner(compiled, False, False)
    with job_context({}) as counters:
        assert runner.run(rows_of("text", Span("f", 1, 1, 3), memoryview("é\n".encode()), compiled)) is None
    assert runner.has_given_up
    assert counters == {running.MISMATCHES: 1}


def test_steps_that_lose_to_the_interpreter_are_given_up(monkeypatch):
    def slow(text):
        return [len(each) for each in text.objects for _ in range(200)][::200]

    monkeypatch.setitem(operations.OPERATIONS, "len", operations.Operation(len, slow))
    compiled, data = compile_stage(flow_of("def mapper(_, r): yield r, len(r)").actions), b"word\n" * 2000
    runner = Runner(compiled, False, False)
    for _ in range(3 * 128):  # If the machine stalls the interpreter, it is timed again later.
        if not runner.is_slower:
            assert runner.run(rows_of("text", Span("f", 1, 2000, len(data)), memoryview(data), compiled))
    assert runner.is_slower


@pytest.mark.parametrize(
    ("body", "mixes_keys"),
    [
        ("for w in set(r.split()):\n        yield w, r\n        yield w, 0", True),
        ("u = {w.lower() for w in r.split(',')}\n    return [(w, len(u)) for w in u if w]", True),
        ("for w in set(r.split()):\n        yield w[:1], w", False),
        ("for w in set(r.split()):\n        yield w, 1\n        yield 'all', w", False),
        ("u = set(r.split())\n    for w in u:\n        yield w, list(u)", False),
        ("yield r, [(w, 1) for w in set(r.split())]", False),
    ],
)
def test_the_order_of_a_set_is_ignored_only_where_a_shuffle_hides_it(body, mixes_keys):
    flow, chance = flow_of(f"def mapper(_, r):\n    {body}"), random.Random(body)
    assert not compile_stage(flow.actions).mixes_keys
    compiled = compile_stage(flow.actions, is_hashed=True)
    assert compiled.mixes_keys == mixes_keys
    for _ in range(20):
        span, content = span_of(chance, "text")
        found, _ = compiled_items(compiled, rows_of("text", span, content, compiled))
        expected, _ = interpreted(flow, span_reader("text")(span, content, 0, EVERY))
        assert sorted(found, key=operator.itemgetter(0)) == sorted(expected, key=operator.itemgetter(0))


def tally(a, b):
    (count, most), (more, other) = a, b
    return count + more, max(most, other)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b: a + b, "plus"),
        (operator.add, "plus"),
        (lambda a, b: min(b, a), "minimum"),
        (lambda a, b: a if a > b else b, "maximum"),
        (lambda a, b: b if a >= b else a, "minimum"),
        (lambda a, b: (a[0] + b[0], min(a[1], b[1])), ("plus", "minimum")),
        (tally, ("plus", "maximum")),
        (lambda a, b: a + b + 1, None),
        (lambda a, b: a + a, None),
        (lambda a, b: a - b, None),
        (lambda a, b: a[0] + b[0], None),
        (lambda a, b: a if a != b else b, None),
        (lambda a, b: (a[1] + b[1], a[0] + b[0]), None),
        (lambda a, b: (a[0] + b[1], a[1] + b[0]), None),
        (lambda a, b: [a[0] + b[0]], None),
        (lambda a, b: (a[0] + b[0], a[1]), None),
        (print, None),
    ],
)
def test_the_kernels_of_a_combiner(function, expected):
    assert kernels_of(function) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("print(r['a'], r.get('b'), r.get('c', 0), r.get('d', []), 'e' in r, r['a'][_])", [*"abcde"]),
        ("print(_, r['a'], [w for w in r['b']])", ["a", "b"]),
        ("print(1)", []),
        ("print(r)", None),
        ("print(r, _['a'])", None),
        ("print(r[_])", None),
        ("print(r[0])", None),
        ("print(r.get('a' + _))", None),
        ("print(r.get('a' if _ else 'b'))", None),
        ("print(r.get('a', r))", None),
        ("print(r.get, 'a')", None),
        ("print((_ if _ else 'a') in r)", None),
        ("print(r['a'], locals())", None),
        ("print(r['a'], (lambda: r)())", None),
        ("r['a'] += 1", None),
        ("other = r; print(other['a'])", None),
        ("print(r['a'], len(r))", None),
    ],
)
def test_the_fields_that_any_function_reads(body, expected):
    assert fields_read(flow_of(f"def mapper(_, r):\n    {body}").actions) == expected


@pytest.mark.parametrize("encoding", ["jsonl", "arrow"])
def test_generated_functions_on_only_their_fields(encoding):
    def found(flow, read):
        try:
            return repr(interpreted(flow, read(span, content, 0, EVERY)))
        except Exception as error:
            return repr(error)

    narrowed, ordinary = 0, span_reader(encoding)
    for seed in range(150):
        chance = random.Random(seed)
        flow, (span, content) = (
            flow_of(source := generated.job_source(chance, True)),
            span_of(chance, encoding),
        )
        if (fields := fields_read(flow.actions)) is not None:
            assert found(flow, projecting(fields, encoding, ordinary)) == found(flow, ordinary), source
            narrowed += 1
    assert narrowed > 75
