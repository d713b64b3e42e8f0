"""The limits on a function, in both languages."""

import pytest

from ringmr.errors import BadInput
from ringmr_node.frontends.couchdb.model import DIALECT
from ringmr_node.frontends.scripts import javascript, python, time_limit
from ringmr_node.frontends.scripts.script import Function, Stopped, Threw, load


def script(source, language="javascript"):
    return load(Function("f", language, source, DIALECT))


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("javascript", "n => { while (n) try { for (;;); } catch (error) {} return 7 }"),
        ("javascript", "n => n ? /(a+)+$/.test('a'.repeat(50) + 'b') : 7"),
        ("python", "def f(n):\n    while n: pass\n    return 7"),
    ],
)
def test_an_endless_call_is_stopped_and_named(monkeypatch, language, source):
    monkeypatch.setattr(time_limit, "_TICK_SECONDS", 0.05)
    for module in (javascript, python):
        monkeypatch.setattr(module, "seconds_for", lambda items: 0.2)
    loaded = script(source, language)
    with pytest.raises(Stopped, match="time limit") as stopped:
        loaded.results([b"[0]", b"[1]", b"[0]"])
    assert (stopped.value.index, loaded.results([b"[0]"])) == (1, [b"7"])


def test_slow_calls_do_not_add_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(javascript, "seconds_for", lambda items: 0.3)
    slow = script("n => { for (const end = Date.now() + 50; Date.now() < end; ); return n }")
    assert slow.results([b"[%d]" % n for n in range(10)]) == [b"%d" % n for n in range(10)]


def test_running_out_of_memory_is_no_reason_to_skip_a_document(monkeypatch):
    monkeypatch.setattr(javascript, "MEMORY_BYTES", 8 << 20)
    with pytest.raises(Stopped, match="memory limit"):
        list(script("doc => { for (;;) emit(Math.random(), doc) }").emitted([b"{}"]))


def test_javascript_has_no_way_out():
    names = "['std', 'os', 'process', 'fetch', 'XMLHttpRequest', 'load', 'read', 'scriptArgs']"
    assert script(f"() => {names}.filter(name => name in globalThis)").results([b"[]"]) == [b"[]"]


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("javascript", "doc => { const v = [1]; emit(1.0, v); v.push(2); emit(true, v); emit(-0, doc.n) }"),
        (
            "python",
            "def f(doc):\n v = [1]\n yield 1.0, v\n v.append(2)\n yield True, v\n emit(-0.0, doc['n'])",
        ),
    ],
)
def test_rows_count_as_they_were_when_emitted(language, source):
    (emitted,) = script(source, language).emitted([b'{"n": 5000000000}'])
    assert (emitted.keys, emitted.values) == ([b"1", b"true", b"0"], [b"[1]", b"[1,2]", b"5000000000"])


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("javascript", "async function (doc) { await 0; emit(1, 1) }"),
        ("javascript", "function* (doc) { yield [1, 1] }"),
        ("python", "f = None\nasync def f(doc): emit(1, 1)\nf"),
    ],
)
def test_a_function_that_would_not_run_to_its_end_is_refused(language, source):
    with pytest.raises(BadInput, match="not supported"):
        script(source, language)


@pytest.mark.parametrize("result", ["'US', 'ab'", "{'US': 1}", "[(1, 2, 3)]"])
def test_a_python_map_must_give_pairs(result):
    (emitted,) = script(f"lambda doc: ({result})", "python").emitted([b"{}"])
    assert emitted.keys == []
    assert "(key, value) pairs" in emitted.errors[0]


def test_only_a_map_can_emit():
    with pytest.raises(Threw, match="only from inside a map"):
        script("() => emit(1, 1)").results([b"[]"])


@pytest.mark.parametrize("row", ["float('nan'), 1", "1, [float('inf')]"])
def test_pythons_nan_does_not_become_null(row):
    (emitted,) = script(f"lambda doc: [({row})]", "python").emitted([b"{}"])
    assert emitted.keys == [] and "no NaN or infinity" in emitted.errors[0]
