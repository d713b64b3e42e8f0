"""What a function leaves behind must reach no other document, view or job."""

import pytest

from ringmr_node.frontends.couchdb.model import DIALECT
from ringmr_node.frontends.scripts.script import Function, load


def test_a_global_lasts_for_one_call():
    source = """d => {
        if (d.a) last = d.a;
        d.n.push(require("views/lib/m") && kept);
        emit(globalThis.last ?? null, d.n);
    }"""
    script = load(Function("f", "javascript", source, DIALECT, b'{"_lib": {"m": "kept = 1"}}'))
    for _ in range(2):
        slices = list(script.emitted([b'{"n": []}', b'{"a": 7, "n": []}', b'{"n": []}']))
        assert [key for each in slices for key in each.keys] == [b"null", b"7", b"null"]
        assert {value for each in slices for value in each.values} == {b"[1]"}


@pytest.mark.parametrize(
    ("language", "map"),
    [
        ("javascript", "var seen = []; function (d) { emit(seen.push(1)) }"),
        ("python", "seen = []\ndef f(d):\n seen.append(1)\n yield len(seen), None"),
    ],
)
def test_views_with_one_function_share_nothing(ring, name, language, map):
    for suffix in "ab":
        (bucket := ring.bucket(name + suffix)).put("k", {})
        assert [row.key for row in bucket.views.temporary(map, language=language)] == [1]
